package lsm

import (
	"errors"

	"github.com/tidemark/tidemark/sstable"
)

// Has reports whether [Family.Get] would find key. It copies no value that was set whole.
func (f *Family) Has(key []byte) (bool, error) {
	m, err := f.now()
	if err != nil {
		return false, err
	}
	defer m.Release()
	resolver, parts, live := f.resolver(m.Info.TideMark), 0, false
	kind, err := m.Get(key, func(part []byte) bool {
		parts++
		live = live || !resolver.Dead(key, part)
		return true
	})
	switch {
	case err != nil || !live:
		return false, err
	case parts == 1 && kind == sstable.KindSet:
		return true, nil
	}
	// Only merging the operands shows whether their result has expired.
	_, err = f.get(m, key)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
