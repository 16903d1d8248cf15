package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"dfs/internal/wake"
)

const (
	// maxCommit is the size at which a commit takes no more changes.
	maxCommit = 2 << 20
	// maxOverflow is how far a pack may grow past its zeros while no spare is ready.
	maxOverflow = 64 << 20
)

// log is where a volume's commits go.
type log struct {
	lastPack   atomic.Uint32 // the highest number that a pack has had
	needsSpare wake.Signal

	// writing guards the next two. It is held from a commit's write until its records are in the index.
	writing sync.Mutex
	active  *pack // may be nil
	encoded []byte

	mu        sync.Mutex // guards the rest
	gathering *commit
	spare     *pack   // follows the active pack; may be nil
	spareSize int     // for the next spare
	retired   []*pack // wait to be sealed
}

// commit is the changes that share a sync.
type commit struct {
	changes []change
	size    int
	done    chan struct{}
	err     error
}

// commit makes changes durable, and then puts them in the index. The first to
// join a commit writes it, so a lone writer waits for no other goroutine.
func (v *volume) commit(changes ...change) error {
	l := &v.log
	l.mu.Lock()
	c := l.gathering
	first := c == nil || c.size >= maxCommit
	if first {
		c = &commit{done: make(chan struct{})}
		l.gathering = c
	}
	c.changes = append(c.changes, changes...)
	for i := range changes {
		c.size += recordSize + changes[i].payloadSize()
	}
	l.mu.Unlock()
	if !first {
		<-c.done
		return c.err
	}

	l.writing.Lock()
	l.mu.Lock()
	if l.gathering == c {
		l.gathering = nil
	}
	l.mu.Unlock()
	c.err = v.write(c)
	l.writing.Unlock()
	close(c.done)
	return c.err
}

func (v *volume) write(c *commit) error {
	if err := v.err(); err != nil {
		return err
	}
	p, err := v.packFor(c.size)
	if err != nil {
		return err
	}
	out := p.appendCommit(v.log.encoded[:0], v.id, c.changes)
	v.log.encoded = out
	if _, err = p.file.WriteAt(out, int64(p.end)); err != nil {
		err = v.writeError(err)
	} else {
		err = v.sync(p.file)
	}
	if err != nil {
		v.retract(p)
		return err
	}
	p.end += len(out)
	p.records = slices.Grow(p.records, len(c.changes))
	v.mu.Lock()
	for i := range c.changes {
		p.records = append(p.records, c.changes[i].record)
		v.index.apply(p.number, c.changes[i].record)
	}
	v.mu.Unlock()
	v.compactor.request()
	return nil
}

// retract cuts off a commit that failed, so that no later start takes it for
// true. After a failed sync the page cache may show what the disk never got.
func (v *volume) retract(p *pack) {
	p.size = p.end
	if err := p.file.Truncate(int64(p.end)); err != nil {
		_ = v.fail(err)
	}
	if v.err() == nil {
		_ = v.sync(p.file)
	}
}

// packFor returns the pack for a commit of about that size. The caller holds log.writing.
func (v *volume) packFor(size int) (p *pack, err error) {
	l := &v.log
	if p = l.active; p != nil && p.end+size <= p.size {
		return p, nil
	}
	l.mu.Lock()
	next := l.spare
	l.spare = nil
	l.mu.Unlock()
	defer v.log.needsSpare.Raise()
	if next == nil {
		if p != nil && p.end < p.size+maxOverflow {
			return p, nil
		}
		if next, err = v.createPack(0); err != nil {
			return nil, err
		}
	}
	if p != nil {
		v.retire(4 * p.end)
	}
	l.active = next
	return next, nil
}

// retire takes the active pack out of use. Packs grow while they fill, so that a
// start is quick and an idle disk holds few zeros. The caller holds log.writing.
func (v *volume) retire(nextSize int) {
	l := &v.log
	l.mu.Lock()
	l.retired = append(l.retired, l.active)
	l.spareSize = min(nextSize, v.maxPack)
	l.mu.Unlock()
	l.active = nil
}

// renewPacks seals the retired packs, and makes a spare if there is none.
func (v *volume) renewPacks() {
	v.sealRetired()
	l := &v.log
	l.mu.Lock()
	needed, size := l.spare == nil, l.spareSize
	l.mu.Unlock()
	if !needed || v.err() != nil {
		return
	}
	// A spare may use the headroom: on a full disk, it is where deletions are logged. And
	// the headroom must hold a copy of any pack, or a full disk could not compact it.
	most := min(v.space.room.Load()/4, headroomOf(v.space.capacity.Load())/2)
	size = max(v.minPack, min(size, int(most)&^(pageSize-1)))
	if spare, err := v.createPack(size); err == nil {
		l.mu.Lock()
		l.spare = spare
		l.mu.Unlock()
	}
}

func (v *volume) sealRetired() {
	v.log.mu.Lock()
	retired := v.log.retired
	v.log.retired = nil
	v.log.mu.Unlock()
	for _, p := range retired {
		if v.err() == nil {
			v.seal(p)
		} else {
			_ = p.file.Close()
		}
	}
}

// closeLog seals what can be sealed, and refuses further commits.
func (v *volume) closeLog() {
	l := &v.log
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.active != nil {
		v.retire(0)
	}
	v.sealRetired()
	if l.spare != nil {
		_ = l.spare.file.Close()
		l.spare = nil
	}
	v.stop(errClosed)
}
