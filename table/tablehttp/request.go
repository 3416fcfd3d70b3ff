package tablehttp

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/internal/base"
)

// A request has been admitted, and its body read.
type request struct {
	*http.Request
	query    url.Values
	body     []byte
	response http.ResponseWriter
	out      *lines
}

// text returns a parameter that must be given.
func (r *request) text(name string) (string, error) {
	value := r.query.Get(name)
	if value == "" {
		return "", base.Invalid("the parameter %s is missing", name)
	}
	return value, nil
}

// number returns a parameter that must be given, as a whole number.
func (r *request) number(name string) (uint64, error) {
	text, err := r.text(name)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, base.Invalid("%s must be a whole number, not %.40q", name, text)
	}
	return number, nil
}

// bound returns a key that limits a scan, or nil.
func (r *request) bound(name string) []byte {
	if key := r.query.Get(name); key != "" {
		return []byte(key)
	}
	return nil
}

func (r *request) limit() (uint64, error) {
	if !r.query.Has("limit") {
		return defaultPageChanges, nil
	}
	limit, err := r.number("limit")
	if err == nil && limit == 0 {
		return 0, base.Invalid("limit must be at least 1")
	}
	return limit, err
}

func (r *request) wait() (time.Duration, error) {
	if !r.query.Has("wait") {
		return 0, nil
	}
	text := r.query.Get("wait")
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 {
		return 0, base.Invalid("wait must be a time such as 30s, not %.40q", text)
	}
	return min(wait, maxWait), nil
}
