package sstable_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/tidemark/tidemark/sstable"
)

func Example() {
	var file bytes.Buffer
	w := sstable.NewWriter(&file, nil)
	for _, city := range [][2]string{{"dk", "Copenhagen"}, {"no", "Oslo"}} {
		if err := w.Set([]byte(city[0]), []byte(city[1])); err != nil {
			log.Fatal(err)
		}
	}
	written, err := w.Finish()
	if err != nil {
		log.Fatal(err)
	}

	r, err := sstable.Open(bytes.NewReader(file.Bytes()), written.Bytes, "cities.sst", nil)
	if err != nil {
		log.Fatal(err)
	}
	var it sstable.Iter
	it.Reset(r)
	defer it.Reset(nil)
	for found := it.First(); found; found = it.Next() {
		parts, _ := it.Parts(nil)
		fmt.Printf("%s %s\n", it.Key(), parts[0])
	}
	if err := it.Err(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// dk Copenhagen
	// no Oslo
}
