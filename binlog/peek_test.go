package binlog_test

import (
	"io"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func peekAt(t *testing.T, disk vfs.FS) *replica {
	return openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: disk, Peek: true}})
}

func TestAPeekShowsAsDurableOnlyWhatIs(t *testing.T) {
	for _, ask := range []func(*binlog.Log){
		func(log *binlog.Log) { wantEqual(t, log.DurableVersions(), []binlog.Range{span(1, 1)}) },
		func(log *binlog.Log) { must(t, log.WaitDurable(ctx, 1)) },
	} {
		disk := vfs.NewMem()
		openReplica(t, disk, "db", compaction.Tiered{}).put(usual(1))
		ask(peekAt(t, disk).Log)
		openReplica(t, disk.Crash(0), "db", compaction.Tiered{}).wantUsual(span(1, 1))
	}
}

// unlockedDisk lets a reader in beside a writer, which then stands for one that was killed.
type unlockedDisk struct{ vfs.FS }

func (unlockedDisk) Lock(string, bool) (io.Closer, error) { return io.NopCloser(nil), nil }

func TestAReadOnlyStoreShowsAsDurableOnlyWhatIs(t *testing.T) {
	for _, ask := range []func(*binlog.Log){
		func(log *binlog.Log) { wantEqual(t, log.DurableVersions(), []binlog.Range{span(1, 1)}) },
		func(log *binlog.Log) { must(t, log.WaitDurable(ctx, 1)) },
		func(log *binlog.Log) {
			stream, err := log.Export(ctx, nil)
			must(t, err)
			must(t, stream.Close())
		},
	} {
		disk := vfs.NewMem()
		openReplica(t, disk, "db", compaction.Tiered{}).put(usual(1))
		ask(openWith(t, "db", binlog.Options{Engine: lsm.Options{FS: unlockedDisk{disk}, ReadOnly: true}}).Log)
		openReplica(t, disk.Crash(0), "db", compaction.Tiered{}).wantUsual(span(1, 1))
	}
}

func TestAPeekExportsWhatTheWriterHasDeleted(t *testing.T) {
	disk := vfs.NewMem()
	writer := openReplica(t, disk, "db", compaction.Tiered{}).fill(1, 20, 5)
	peeked := peekAt(t, disk)
	must(t, writer.Reset())
	writer.settle()
	for _, source := range []binlog.Source{peeked.Log, peeked.export()} {
		copied := newReplica(t)
		copied.clone(source)
		copied.wantUsual(span(1, 20))
	}
	_, err := peeked.Append(usual(21))
	wantIs(t, err, lsm.ErrReadOnly)
}
