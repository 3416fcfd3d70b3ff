package memtable_test

import (
	"fmt"

	"github.com/tidemark/tidemark/memtable"
	"github.com/tidemark/tidemark/sstable"
)

func Example() {
	m := memtable.New(nil)
	m.Add(1, memtable.Write{Kind: sstable.KindSet, Key: []byte("tide"), Value: []byte("low")})
	m.Add(2, memtable.Write{Kind: sstable.KindSet, Key: []byte("tide"), Value: []byte("high")})
	for seq := uint64(1); seq <= 2; seq++ {
		it := m.View().NewIter(seq)
		for found := it.SeekGE(nil); found; found = it.Next() {
			parts, _ := it.Parts(nil)
			fmt.Printf("at %d, %s is %s\n", seq, it.Key(), parts[0])
		}
	}
	// Output:
	// at 1, tide is low
	// at 2, tide is high
}
