// Package tidemarkprom reports a Tidemark database's metrics to Prometheus.
//
// To tell several databases apart, register each collector through prometheus.WrapRegistererWith
// and a label of your choice.
//
// A name that is not UTF-8, or starts with a double quote, is written as a Go string literal, so that no
// two families share a label.
package tidemarkprom

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/lsm"
)

// A Source is an *lsm.DB, an *mq.Store, a *cq.Store or a *binlog.Store.
type Source interface{ Metrics() lsm.Metrics }

// NewCollector returns a collector that asks source for its metrics once per scrape. For an *mq.Store
// it also reports depth and lag.
//
// The label "family" is a family's name. One that is not UTF-8, or starts with a double quote, is
// written as a Go string literal, so that every name is a valid label and no two share one.
func NewCollector(source Source) prometheus.Collector {
	c := &collector{
		source: source, database: databaseSeries(), family: familySeries(), level: levelSeries(),
		familyInfo: namer("family", "policy")("family_info", "Always 1; names the family's compaction policy."),
	}
	if messages, has := source.(messageSource); has {
		c.messages = newMessageCollector(messages)
	}
	return c
}

type collector struct {
	source     Source
	database   []series[lsm.Metrics]
	family     []series[lsm.FamilyMetrics]
	level      []series[levelMetrics]
	familyInfo *prometheus.Desc
	messages   *messageCollector // nil but for a message store
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	describe(descs, c.database)
	describe(descs, c.family)
	describe(descs, c.level)
	descs <- c.familyInfo
	if c.messages != nil {
		c.messages.Describe(descs)
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	if c.messages != nil {
		c.messages.Collect(out)
	}
	metrics := c.source.Metrics()
	collect(out, c.database, &metrics)
	for _, family := range metrics.Families {
		name := labelValue(family.Name)
		out <- sample(c.familyInfo, prometheus.GaugeValue, 1, name, labelValue(family.Policy))
		collect(out, c.family, &family, name)
		for level, sum := range sumByLevel(family.Runs) {
			collect(out, c.level, &sum, name, strconv.Itoa(level))
		}
	}
}

func describe[T any](descs chan<- *prometheus.Desc, all []series[T]) {
	for _, s := range all {
		descs <- s.desc
	}
}

func collect[T any](out chan<- prometheus.Metric, all []series[T], from *T, labels ...string) {
	for _, s := range all {
		out <- sample(s.desc, s.kind, s.value(from), labels...)
	}
}

func sample(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) prometheus.Metric {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return metric
}

func labelValue(name string) string {
	if !utf8.ValidString(name) || strings.HasPrefix(name, `"`) {
		return strconv.Quote(name)
	}
	return name
}

// levelMetrics adds up the runs of a level, which come and go too fast to have series of their own.
type levelMetrics struct{ runs, files, bytes, entries int64 }

func sumByLevel(runs []lsm.RunMetrics) map[int]levelMetrics {
	levels := map[int]levelMetrics{}
	for _, run := range runs {
		sum := levels[run.Level]
		levels[run.Level] = levelMetrics{sum.runs + 1, sum.files + int64(run.Files), sum.bytes + run.Bytes, sum.entries + run.Entries}
	}
	return levels
}
