//go:build jetstream

package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/cq"
)

const (
	streamName        = "MESSAGES"
	jetStreamPatience = time.Minute
)

// jetStream is a NATS server in this process, with no listener, and a client of it. One stream in a file store has a
// subject for each queue. The server acknowledges a message once it has written it to its file.
type jetStream struct {
	dir     string
	server  *server.Server
	conn    *nats.Conn
	client  jetstream.JetStream
	replies *nats.Subscription

	queues  map[cq.Queue]*jetStreamQueue
	acks    []jetstream.PubAckFuture
	request []byte
}

type jetStreamQueue struct {
	subject string
	// sequences has the stream's number for each offset, since a subject has no offsets of its own.
	sequences []uint64
}

func openJetStream(c Config) (Messages, error) {
	s, err := server.NewServer(&server.Options{DontListen: true, NoLog: true, NoSigs: true, JetStream: true, StoreDir: c.Dir})
	if err != nil {
		return nil, err
	}
	s.Start()
	j := &jetStream{dir: c.Dir, server: s, queues: map[cq.Queue]*jetStreamQueue{}}
	if err := j.connect(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *jetStream) connect() (err error) {
	if !j.server.ReadyForConnections(jetStreamPatience) {
		return errors.New("the NATS server did not start")
	}
	j.conn, err = nats.Connect("", nats.InProcessServer(j.server), nats.NoReconnect())
	if err != nil {
		return err
	}
	j.client, err = jetstream.New(j.conn)
	if err != nil {
		return err
	}
	j.replies, err = j.conn.SubscribeSync(nats.NewInbox())
	if err != nil {
		return err
	}
	_, err = j.client.CreateStream(context.Background(), jetstream.StreamConfig{
		Name: streamName, Subjects: []string{"queue.>"}, Storage: jetstream.FileStorage, AllowDirect: true,
	})
	return err
}

// Settle syncs the files, as the flush of every other engine does. The server does so only on a timer.
func (j *jetStream) Settle() error {
	return scenario.EachDataFile(j.dir, func(path string, _ int64) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

func (j *jetStream) Close() error {
	if j.conn != nil {
		j.conn.Close()
	}
	j.server.Shutdown()
	j.server.WaitForShutdown()
	return nil
}

func (j *jetStream) queue(q cq.Queue) *jetStreamQueue {
	if j.queues[q] == nil {
		j.queues[q] = &jetStreamQueue{subject: "queue." + q.Topic + "." + strconv.Itoa(int(q.ID))}
	}
	return j.queues[q]
}

// Publish sends the whole batch, and then waits for the acknowledgements. It is not atomic.
func (j *jetStream) Publish(messages []Message) error {
	j.acks = j.acks[:0]
	for _, m := range messages {
		ack, err := j.client.PublishAsync(j.queue(m.Queue).subject, m.Body)
		if err != nil {
			return err
		}
		j.acks = append(j.acks, ack)
	}
	for i, future := range j.acks {
		select {
		case err := <-future.Err():
			return err
		case ack := <-future.Ok():
			queue := j.queue(messages[i].Queue)
			queue.sequences = append(queue.sequences, ack.Sequence)
		}
	}
	return nil
}

// Read sends a direct get for each message, and then takes the replies. A consumer or a batched get would filter by
// subject, and so pass over the messages of all the other queues.
func (j *jetStream) Read(q cq.Queue, from int64, count int, visit func(body []byte) error) error {
	for _, sequence := range j.queue(q).sequences[from:][:count] {
		j.request = fmt.Appendf(j.request[:0], `{"seq":%d,"no_hdr":true}`, sequence)
		if err := j.conn.PublishRequest("$JS.API.DIRECT.GET."+streamName, j.replies.Subject, j.request); err != nil {
			return err
		}
	}
	for range count {
		reply, err := j.replies.NextMsg(jetStreamPatience)
		if err != nil {
			return err
		}
		if err := visit(reply.Data); err != nil {
			return err
		}
	}
	return nil
}
