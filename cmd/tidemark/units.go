package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/jsonline"
)

// parseTime reads RFC 3339, a date or Unix milliseconds. A time without a zone is in UTC.
func parseTime(text string) (time.Time, error) {
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(millis), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("want RFC 3339 (2026-01-31T08:00:00Z), a date (2026-01-31) or Unix milliseconds")
}

func formatTime(t time.Time) string { return t.UTC().Format(jsonline.TimeLayout) }

// timeFlag is a flag that parseTime reads. It is zero until set.
type timeFlag struct{ time.Time }

func (f *timeFlag) Set(text string) (err error) {
	f.Time, err = parseTime(text)
	return err
}

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return formatTime(f.Time)
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
}

// parseSize reads a number of bytes, such as 4096, 64MiB or 1.5GB.
func parseSize(text string) (int64, error) {
	suffix := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, suffix), 64)
	unit, known := sizeUnits[strings.ToLower(strings.TrimSpace(suffix))]
	if err != nil || !known || number*unit >= math.MaxInt64 {
		return 0, errors.New("want a size such as 4096, 512KiB or 64MiB")
	}
	return int64(number * unit), nil
}

func formatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, units := float64(bytes)/1024, "KMGTPE"
	for value >= 1023.95 {
		value /= 1024
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, units[0])
}

// sizeFlag is a flag that parseSize reads.
type sizeFlag int64

func (f *sizeFlag) Set(text string) error {
	bytes, err := parseSize(text)
	*f = sizeFlag(bytes)
	return err
}

func (f *sizeFlag) String() string { return strconv.FormatInt(int64(*f), 10) }

// durationFlag is a length of time that is not negative. Unlike package flag's, it can be given in days.
type durationFlag time.Duration

func (f *durationFlag) Set(text string) error {
	scale := time.Duration(1)
	if days, inDays := strings.CutSuffix(text, "d"); inDays && strings.Trim(days, "0123456789.") == "" {
		text, scale = days+"h", 24
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > math.MaxInt64/scale {
		return errors.New("want a time such as 90s, 36h or 7d")
	}
	*f = durationFlag(d * scale)
	return nil
}

func (f *durationFlag) String() string {
	if *f == 0 {
		return ""
	}
	return time.Duration(*f).String()
}

// formatCount groups the digits of n, which is not negative, in threes.
func formatCount[T int | int64 | uint64](n T) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// plural returns n with the form of a noun that suits it.
func plural[T int | int64 | uint64](n T, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return formatCount(n) + " " + many
}

// formatDuration keeps about three digits.
func formatDuration(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

// perSecond returns the rate of n things in elapsed time.
func perSecond(n int64, elapsed time.Duration) int64 {
	return int64(float64(n) / max(elapsed, time.Microsecond).Seconds())
}
