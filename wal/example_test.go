package wal_test

import (
	"fmt"
	"log"

	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

func Example() {
	format := wal.Format{Magic: [8]byte([]byte("orders..")), Version: 1}
	file, err := vfs.NewMem().Create("orders.wal") // An *os.File does as well.
	if err != nil {
		log.Fatal(err)
	}
	w, err := wal.NewWriter(file, format, wal.Header{Salt: 7})
	if err != nil {
		log.Fatal(err)
	}
	var synced uint64
	for _, order := range []string{"tea", "cake"} {
		if err := w.Append([]byte(order), synced); err != nil {
			log.Fatal(err)
		}
		if err := file.Sync(); err != nil {
			log.Fatal(err)
		}
		synced = w.End()
	}

	r, err := wal.NewReader(file, int64(w.End()), "orders.wal", format)
	if err != nil {
		log.Fatal(err)
	}
	summary, err := r.Replay(func(payload []byte) error {
		fmt.Printf("%s\n", payload)
		return nil
	})
	fmt.Println(summary.Torn, err)
	// Output:
	// tea
	// cake
	// false <nil>
}
