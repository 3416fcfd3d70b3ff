package table

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/tidemark/tidemark/binlog"
)

// Rows without a key are numbered as they arrive. Equal ones form a stack, so that finding one by its
// value takes two look-ups:
//
//	counterTag          -> the last number given
//	keylessTag, number  -> the number of the equal row below it, or 0 | value
//	indexTag, hash      -> the number of the top row with that value
const numberBytes = 8

func keylessKey(number []byte) []byte { return append([]byte{keylessTag}, number...) }

func indexKey(value []byte) []byte {
	sum := sha256.Sum256(value)
	return append([]byte{indexTag}, sum[:16]...)
}

// applyKeyless is overlay.apply for a change with no key. An updated row keeps its number.
func (o *overlay) applyKeyless(change *binlog.Row, match func(row, before []byte) bool) (old []byte, err error) {
	var number []byte
	if change.Op != binlog.Insert && change.Before != nil {
		old, err = o.findKeyless(change.Before, match)
	}
	if old != nil {
		number, err = o.popKeyless(old)
	}
	if err != nil || change.Op == binlog.Delete {
		return old, err
	}
	if number == nil {
		last, err := o.getNumber([]byte{counterTag})
		if err != nil {
			return nil, err
		}
		number = binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(last)+1)
		o.set([]byte{counterTag}, edit{value: number})
	}
	index := indexKey(change.After)
	below, err := o.getNumber(index)
	o.set(keylessKey(number), edit{value: slices.Concat(below, change.After)})
	o.set(index, edit{value: number})
	return old, err
}

// findKeyless returns the value of a row that a before image describes, or nil.
func (o *overlay) findKeyless(before []byte, match func(row, before []byte) bool) (found []byte, err error) {
	top, err := o.get(indexKey(before))
	if top != nil {
		return before, nil
	} else if err != nil || match == nil {
		return nil, err
	}
	for row, err := range keylessRows(o) {
		if err == nil {
			err = guard("Match", func() error {
				if match(row.Value, before) {
					found = bytes.Clone(row.Value)
				}
				return nil
			})
		}
		if err != nil || found != nil {
			return found, err
		}
	}
	return nil, nil
}

// popKeyless removes the top row of those with a value, and returns its number.
func (o *overlay) popKeyless(value []byte) (number []byte, err error) {
	index := indexKey(value)
	number, err = o.getNumber(index)
	if err != nil {
		return nil, err
	}
	below, err := o.getNumber(keylessKey(number))
	if err != nil {
		return nil, err
	}
	if binary.BigEndian.Uint64(below) == 0 {
		below = nil
	}
	o.set(index, edit{value: below})
	o.set(keylessKey(number), edit{})
	return number, nil
}

// getNumber returns the number that a key's value starts with, which is 0 if the key is absent.
func (o *overlay) getNumber(key []byte) ([]byte, error) {
	value, err := o.get(key)
	number := make([]byte, numberBytes)
	copy(number, value)
	return number, err
}

// keylessRows gives the rows without a key, oldest first.
func keylessRows(from reader) entries {
	return mapped(from.scan([]byte{keylessTag}, []byte{keylessTag + 1}), func(entry Row) Row {
		return Row{Value: entry.Value[min(numberBytes, len(entry.Value)):]}
	})
}
