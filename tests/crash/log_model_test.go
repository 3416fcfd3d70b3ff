package crash

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// The logs. The replica takes some of the primary's commits and clones the rest; it comes and goes.
const primary, replica = "primary", "replica"

type logStore struct{ *binlog.Store }

func openLogs(dir string, options lsm.Options) (store, error) {
	opened, err := binlog.Open(dir, &binlog.Options{Compaction: smallTiers, Engine: options})
	return logStore{opened}, err
}

func (s logStore) facts() (facts, error) {
	found := facts{}
	for _, name := range s.Logs() {
		log, err := s.Lookup(name)
		if err != nil {
			return nil, err
		}
		found[name] = describeLog(log.Floor(), log.Cursors()["consumer"])
		for _, held := range log.Versions() {
			if err := readVersions(log, held, found); err != nil {
				return nil, err
			}
		}
	}
	return found, readOwn(s.Store, found)
}

// The caller's own family has the name of one of the store's, and one key.
const ownFamily, ownFact = "meta", "own"

func ownBatch(s *binlog.Store, value []byte) (*lsm.Batch, error) {
	family, err := s.Family(ownFamily)
	var batch lsm.Batch
	batch.Set(family, []byte(ownFact), value)
	return &batch, err
}

func readOwn(s *binlog.Store, found facts) error {
	if !slices.Contains(s.Families(), ownFamily) {
		return nil
	}
	family, err := s.Family(ownFamily)
	if err != nil {
		return err
	}
	value, err := family.Get([]byte(ownFact))
	if errors.Is(err, lsm.ErrNotFound) {
		return nil
	}
	found[ownFact] = string(value)
	return err
}

func readVersions(log *binlog.Log, held binlog.Range, found facts) error {
	for version := held.First; version <= held.Last; version++ {
		origin, err := log.Origin(version)
		if err != nil {
			return err
		}
		found[versionFact(log.Name(), version)] = string(origin)
	}
	for change, err := range log.Read(held, binlog.Detail) {
		if err != nil {
			return err
		}
		found[versionFact(log.Name(), change.Version)] += describeRow(change.Index, change.Time, change.Row)
	}
	return nil
}

func describeLog(floor, cursor uint64) string {
	return fmt.Sprint("floor ", floor, ", cursor ", cursor)
}

func versionFact(log string, version uint64) string {
	return log + "/" + strconv.FormatUint(version, 10)
}

func describeRow(index uint32, at time.Time, row binlog.Row) string {
	sum := crc32.ChecksumIEEE(slices.Concat([]byte{byte(row.Op)}, row.Key, []byte{0}, row.Before, []byte{0}, row.After))
	return fmt.Sprintf(" %d:%08x@%d", index, sum, at.Unix())
}

type logModel struct {
	*script
	logs    map[string]*modelLog
	next    uint64          // The primary's next version, but for those in delayed.
	delayed []binlog.Commit // The primary's gaps.
	own     []byte          // Nil until it is written.
}

type modelLog struct {
	floor, cursor uint64
	commits       map[uint64]modelCommit
}

// A modelCommit has the marks that came later in Deleted too.
type modelCommit struct {
	binlog.Commit
	fact string
}

func (l *modelLog) put(commit binlog.Commit) {
	commit.Deleted = slices.Concat(commit.Deleted, l.commits[commit.Version].Deleted)
	fact := string(commit.Origin)
	for i, row := range commit.Rows {
		if !slices.Contains(commit.Deleted, uint32(i)) {
			fact += describeRow(uint32(i), commit.Time, row)
		}
	}
	l.commits[commit.Version] = modelCommit{commit, fact}
}

func newLogModel(s *script) model { return &logModel{script: s, logs: map[string]*modelLog{}, next: 1} }

func (m *logModel) facts() facts {
	state := facts{}
	if m.own != nil {
		state[ownFact] = string(m.own)
	}
	for name, log := range m.logs {
		state[name] = describeLog(log.floor, log.cursor)
		for version, commit := range log.commits {
			state[versionFact(name, version)] = commit.fact
		}
	}
	return state
}

func onLog(what, name string, do func(*binlog.Log) error) step {
	return on(what+" "+name, func(s logStore) error {
		log, err := s.Log(name)
		if err != nil {
			return err
		}
		return do(log)
	})
}

func (m *logModel) begin() {
	m.create(primary)
	m.create(replica)
}

func (m *logModel) create(name string) {
	m.logs[name] = &modelLog{floor: 1, commits: map[uint64]modelCommit{}}
	m.emit(onLog("create", name, func(*binlog.Log) error { return nil }).thenDurable())
}

func (m *logModel) change() {
	name := pick(m.script, []string{primary, primary, replica})
	switch roll := m.random.IntN(100); {
	case roll < 2:
		delete(m.logs, replica)
		m.emit(on("drop", func(s logStore) error { return s.DropLog(replica) }).thenDurable())
		m.create(replica)
	case roll < 6:
		m.expire()
	case roll < 10:
		m.emit(onLog("compact", name, func(l *binlog.Log) error { return l.Compact(context.Background()) }))
	case roll < 17:
		m.clone()
	case roll < 27:
		m.mark(name)
	case roll < 30:
		next := m.next
		m.logs[primary].cursor = next
		m.emitWrite(onLog("set cursor", primary, func(l *binlog.Log) error { return l.SetCursor("consumer", next) }))
	case roll < 40:
		if commit, found := m.randomCommit(primary); found {
			m.append(replica, commit)
		}
	case roll < 45:
		m.delayed = append(m.delayed, m.newCommit(3, 100))
	case roll < 52 && len(m.delayed) > 0:
		m.append(primary, m.delayed[0])
		m.delayed = m.delayed[1:]
	case roll < 70:
		m.grow()
	case roll < 80:
		m.appendToBoth()
	default:
		m.add()
	}
}

func (m *logModel) add()  { m.append(primary, m.newCommit(m.random.IntN(4), 100)) }
func (m *logModel) grow() { m.append(primary, m.newCommit(4, 500)) }

func (m *logModel) newCommit(rows, imageBytes int) binlog.Commit {
	commit := binlog.Commit{Version: m.next, Time: time.Unix(int64(m.next), 0), Origin: m.text(8)}
	m.next++
	for i := range uint32(rows) {
		commit.Rows = append(commit.Rows, binlog.Row{Op: binlog.Update, Key: m.text(8), Before: m.text(20), After: m.text(imageBytes)})
		if m.random.IntN(10) == 0 {
			commit.Deleted = append(commit.Deleted, i)
		}
	}
	return commit
}

func (m *logModel) append(name string, commit binlog.Commit) {
	if commit.Version < m.logs[name].floor {
		return
	}
	m.logs[name].put(commit)
	m.emitWrite(onLog("append", name, func(l *binlog.Log) error {
		_, err := l.Append(commit)
		return err
	}))
}

// appendToBoth stores a commit in both logs and a value in the caller's own family, in one step.
func (m *logModel) appendToBoth() {
	commit := m.newCommit(m.random.IntN(4), 100)
	m.logs[primary].put(commit)
	m.logs[replica].put(commit)
	value := fmt.Append(nil, "after ", commit.Version)
	m.own = value
	m.emitWrite(on("append to both", func(s logStore) error {
		own, ownErr := ownBatch(s.Store, value)
		first, firstErr := s.Lookup(primary)
		second, secondErr := s.Lookup(replica)
		err := errors.Join(ownErr, firstErr, secondErr)
		if err == nil {
			_, err = s.Append([]binlog.LogCommit{{Log: first, Commit: commit}, {Log: second, Commit: commit}}, own)
		}
		return err
	}))
}

func (m *logModel) randomCommit(name string) (commit binlog.Commit, found bool) {
	commits := m.logs[name].commits
	if len(commits) == 0 {
		return commit, false
	}
	return commits[pick(m.script, slices.Sorted(maps.Keys(commits)))].Commit, true
}

func (m *logModel) mark(name string) {
	commit, _ := m.randomCommit(name)
	if len(commit.Rows) == 0 {
		return
	}
	commit.Deleted = []uint32{m.random.Uint32N(uint32(len(commit.Rows)))}
	m.logs[name].put(commit)
	m.emitWrite(onLog("mark", name, func(l *binlog.Log) error { return l.MarkDeleted(commit.Version, commit.Deleted...) }))
}

func (m *logModel) expire() {
	m.raiseFloor(primary, m.next-m.random.Uint64N((m.next-m.logs[primary].floor)/2+1))
}

func (m *logModel) raiseFloor(name string, floor uint64) {
	log := m.logs[name]
	if floor <= log.floor {
		return
	}
	log.floor = floor
	maps.DeleteFunc(log.commits, func(version uint64, _ modelCommit) bool { return version < floor })
	m.emit(onLog("expire", name, func(l *binlog.Log) error { return l.Expire(floor) }).thenDurable())
}

// remote hides that a source is local, so that its tables are streamed and not linked.
type remote struct{ binlog.Source }

// backup sends every version, like a saved export, so the receiver must cut out those that it holds.
type backup struct{ binlog.Source }

func (b backup) Export(ctx context.Context, _ []binlog.Range) (io.ReadCloser, error) {
	return b.Source.Export(ctx, nil)
}

var routes = []func(*binlog.Log) binlog.Source{
	func(l *binlog.Log) binlog.Source { return l },
	func(l *binlog.Log) binlog.Source { return remote{l} },
	func(l *binlog.Log) binlog.Source { return backup{l} },
}

func (m *logModel) clone() {
	from, to := m.logs[primary], m.logs[replica]
	if isNew := to.floor == 1 && len(to.commits) == 0; !isNew {
		m.raiseFloor(replica, from.floor)
	}
	to.floor = from.floor
	for _, commit := range from.commits {
		to.put(commit.Commit)
	}
	route := pick(m.script, routes)
	cloning := on("clone", func(s logStore) error { return s.cloneReplica(route) }).thenDurable()
	cloning.piecewise = true
	m.emit(cloning)
}

func (s logStore) cloneReplica(route func(*binlog.Log) binlog.Source) error {
	from, err := s.Lookup(primary)
	if err != nil {
		return err
	}
	to, err := s.Lookup(replica)
	if err != nil {
		return err
	}
	_, err = to.Clone(context.Background(), route(from))
	return err
}
