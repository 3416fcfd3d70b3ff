package changestream

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
)

// placeholders are the spellings of what Debezium sends for an unchanged large value, which depend
// on the column's type and on the connector's handling modes.
var placeholders = func() map[string]bool {
	const text = "__debezium_unavailable_value"
	const uuid = "b68a35a7-17ad-35b3-af2a-ae46edb4545a" // Java's UUID.nameUUIDFromBytes of text.
	hstore := fmt.Sprintf(`{%q:%[1]q}`, text)
	all := map[string]bool{hstore: true, string(quote(hstore)): true, `["` + uuid + `"]`: true}
	for _, s := range []string{text, base64.StdEncoding.EncodeToString([]byte(text)), hex.EncodeToString([]byte(text))} {
		all[`"`+s+`"`], all[`["`+s+`"]`] = true, true
	}
	for _, number := range []string{"%d", "%d.0"} { // An array of numbers has one for each byte.
		var numbers []string
		for _, b := range []byte(text) {
			numbers = append(numbers, fmt.Sprintf(number, b))
		}
		all["["+strings.Join(numbers, ",")+"]"] = true
	}
	return all
}()

func (c column) isPlaceholder() bool {
	const shortest, longest = 30, 200 // Most values need not be hashed.
	return len(c.value) >= shortest && len(c.value) <= longest && placeholders[string(c.value)]
}

// fillPlaceholders gives each placeholder the value that its column has in old. A null is not large, so
// there it only pads the image.
func (im image) fillPlaceholders(old image) {
	im.replacePlaceholders(old, func(c column) bool { return !c.isNull() })
}

func (im image) replacePlaceholders(old image, accept func(column) bool) {
	finder := old.finder()
	for i, c := range im {
		if !c.isPlaceholder() {
			continue
		}
		if at := finder.find(c.name); at >= 0 && accept(old[at]) {
			im[i].value = old[at].value
		}
	}
}
