package tidemarkprom

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/mq"
)

// maxLabelled is how many topics, and how many pairs of a group and a topic, get series of their own. Names come from
// the store's users, and there may be millions.
const maxLabelled = 100

// messageSource is the part of an *mq.Store that a scrape reads.
type messageSource interface {
	Topics() ([]string, error)
	Queues(topic string) ([]mq.Queue, error)
	Bounds(q mq.Queue) (first, next int64, err error)
	Groups() ([]string, error)
	Lag(group string) ([]mq.Lag, error)
}

// messageCollector reports the depth and lag of a message store.
type messageCollector struct {
	source                                                       messageSource
	readFailed, topics, groups, depth, lag, topicDepth, groupLag *prometheus.Desc
}

func newMessageCollector(source messageSource) *messageCollector {
	named := namer()
	return &messageCollector{
		source:     source,
		readFailed: named("mq_read_failed", "1 if the store could not be read, so that the other mq series are missing."),
		topics:     named("mq_topics", "Topics."),
		groups:     named("mq_groups", "Consumer groups."),
		depth:      named("mq_depth_messages", "Live messages in all topics."),
		lag:        named("mq_lag_messages", "Messages that groups have yet to handle, added up over all groups."),
		topicDepth: namer("topic")("mq_topic_depth_messages", "Live messages, for the topics that have the most."),
		groupLag:   namer("group", "topic")("mq_group_lag_messages", "Messages yet to be handled, where that is highest."),
	}
}

func (c *messageCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.readFailed, c.topics, c.groups, c.depth, c.lag, c.topicDepth, c.groupLag} {
		descs <- desc
	}
}

// Collect reports a failure as a series. An invalid metric would fail the scrape, and hide the engine's series too.
func (c *messageCollector) Collect(out chan<- prometheus.Metric) {
	topics, topicsErr := c.source.Topics()
	groups, groupsErr := c.source.Groups()
	depths, depthsErr := c.depths(topics)
	lags, lagsErr := c.lags(groups)
	if cmp.Or(topicsErr, groupsErr, depthsErr, lagsErr) != nil {
		out <- sample(c.readFailed, gauge, 1)
		return
	}
	out <- sample(c.readFailed, gauge, 0)
	out <- sample(c.topics, gauge, float64(len(topics)))
	out <- sample(c.groups, gauge, float64(len(groups)))
	out <- sample(c.depth, gauge, float64(depths.total()))
	out <- sample(c.lag, gauge, float64(lags.total()))
	for _, n := range depths.highest() {
		out <- sample(c.topicDepth, gauge, float64(depths[n]), labelValue(n.topic))
	}
	for _, n := range lags.highest() {
		out <- sample(c.groupLag, gauge, float64(lags[n]), labelValue(n.group), labelValue(n.topic))
	}
}

func (c *messageCollector) depths(topics []string) (tally, error) {
	depths := tally{}
	for _, topic := range topics {
		queues, err := c.source.Queues(topic)
		if err != nil {
			return nil, err
		}
		for _, q := range queues {
			first, next, err := c.source.Bounds(q)
			if err != nil {
				return nil, err
			}
			depths[name{topic: topic}] += next - first
		}
	}
	return depths, nil
}

func (c *messageCollector) lags(groups []string) (tally, error) {
	sums := tally{}
	for _, group := range groups {
		lags, err := c.source.Lag(group)
		if err != nil {
			return nil, err
		}
		for _, lag := range lags {
			sums[name{group, lag.Queue.Topic}] += lag.Messages
		}
	}
	return sums, nil
}

type name struct{ group, topic string }

// A tally counts messages by name.
type tally map[name]int64

func (t tally) total() (sum int64) {
	for _, count := range t {
		sum += count
	}
	return sum
}

// highest breaks ties by name, so that the same series are chosen from one scrape to the next.
func (t tally) highest() []name {
	names := slices.SortedFunc(maps.Keys(t), func(a, b name) int {
		return cmp.Or(cmp.Compare(t[b], t[a]), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	return names[:min(len(names), maxLabelled)]
}
