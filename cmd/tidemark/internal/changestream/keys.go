package changestream

import (
	"errors"
	"strings"
)

// Keys names the key columns of tables whose stream does not. It is a flag.Value, and its zero
// value names none.
type Keys struct {
	byLog map[string]image // "" stands for every other log
}

// Set adds "id" or "a,b" for every table, or "schema.table=a,b" for one. "schema.table=" says that
// the table has no key.
func (k *Keys) Set(text string) error {
	log, list := "", text
	if at := strings.LastIndexByte(text, '='); at >= 0 {
		log, list = text[:at], text[at+1:]
	}
	if _, given := k.byLog[log]; given {
		return errors.New("a key is given twice; join the columns of one key with commas")
	}
	var columns image
	if list != "" || log == "" {
		for _, name := range strings.Split(list, ",") {
			name = strings.TrimSpace(name)
			if name == "" {
				return errors.New("want column names such as id, or order,line, or shop.items=id")
			}
			columns = append(columns, column{name: quote(name)})
		}
	}
	if k.byLog == nil {
		k.byLog = map[string]image{}
	}
	k.byLog[log] = columns
	return nil
}

// String returns the flag's default, which is empty.
func (*Keys) String() string { return "" }

// columns returns the key of the row in e, and whether anything says what it is.
func (k *Keys) columns(log, shortName string, e *event) (key image, known bool) {
	if len(e.key) > 0 {
		return e.key, true
	}
	for _, name := range [...]string{log, shortName} {
		if key, known := k.byLog[name]; known {
			return key, true
		}
	}
	if e.saysKey {
		return nil, true
	}
	key, known = k.byLog[""]
	return key, known
}
