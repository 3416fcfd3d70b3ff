package table_test

import (
	"fmt"
	"log"
	"os"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

func Example() {
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	store, err := table.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	stock := must(store.Table("stock"))

	must(stock.Write([]table.Write{{Key: []byte("apples"), Value: []byte("3")}}))

	// A consumer starts from a snapshot, and follows the log from the version after it.
	snapshot := must(stock.Snapshot())
	defer snapshot.Close()
	must(stock.Write([]table.Write{{Key: []byte("apples"), Value: []byte("2")}}))

	for row, err := range snapshot.Rows(nil, nil) {
		fmt.Println(string(row.Key), string(row.Value), err)
	}
	for change, err := range stock.Log().Read(binlog.Range{First: snapshot.Version() + 1}, binlog.Detail) {
		fmt.Println(change.Op, string(change.Key), string(change.Before), string(change.After), err)
	}
	// Output:
	// apples 3 <nil>
	// update apples 3 2 <nil>
}

func ExampleStore_Begin() {
	dir := must(os.MkdirTemp("", "shop"))
	defer os.RemoveAll(dir)
	store := must(table.Open(dir, nil))
	defer store.Close()
	stock, orders := must(store.Table("stock")), must(store.Table("orders"))

	txn := must(store.Begin())
	defer txn.Close()
	check(txn.Write(stock, table.Write{Key: []byte("apples"), Value: []byte("1")}))
	check(txn.Write(orders, table.Write{Key: []byte("7"), Value: []byte("2 apples")}))
	check(txn.Commit(table.Commit{Origin: []byte("till 4")}))

	fmt.Println(txn.Version(orders), string(must(orders.Log().Origin(0))))
	// Output: 1 till 4
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
