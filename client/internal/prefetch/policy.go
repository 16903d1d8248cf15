package prefetch

import (
	"maps"
	"math"
	"time"

	"dfs/rpc"
)

const (
	// A window is how many of a file's neighbours are kept fetched. It doubles when a filling adds much.
	firstWindow  = 32
	payingWindow = 128 // replaces firstWindow while the hit rate is above payingRate
	maxWindow    = rpc.MaxRanges
	// fileShare is the bytes that a window allows for each of its files.
	fileShare = rpc.MaxRangeBytes / maxWindow

	// Fetching spends credit. A hit earns hitGain times its cost, so fetching goes on while a
	// quarter of it is used. A miss earns a little, so that fetching which has stopped is tried again.
	maxCredit   = 16 << 20
	hitGain     = 4
	missDivisor = 8

	// Above payingRate of hits, fetching begins at a directory's first file, not at its second.
	payingRate = 0.25
	// Above steadyRate, the files that are fetched are read at once, or never. New ones may then push out any others.
	steadyRate = 0.75
	// rateMemory is about how many reads the hit rate remembers.
	rateMemory = 8

	// After maxRepeats misses in a row of files that were read before, a directory is being read again.
	maxRepeats = 3
	// Past either of these, the policy forgets every directory.
	maxDirectories = 16 << 10
	maxFilesRead   = 256 << 10
)

// policy decides when to fetch neighbours. Cache.mu guards it.
type policy struct {
	spent       int64   // of maxCredit
	hitRate     float64 // of the latest reads
	directories map[uint64]*directory
	filesRead   int // in all directories
}

// directory is what is known of the reads in one directory.
type directory struct {
	// read has the files that are not worth fetching, because the kernel or the program has them now.
	read     map[uint64]struct{}
	lastFile uint64
	lastRead time.Time
	repeats  int
	window   int // 0 until it is first filled
	hitsLeft int // until the window is filled again
}

func (p *policy) credit() int64 { return maxCredit - p.spent }

// noteRead records the read of a file. It returns the directory if its window should be filled now.
func (p *policy) noteRead(id, file uint64, cost int64, hit bool) *directory {
	paying := p.hitRate > payingRate
	p.hitRate -= p.hitRate / rateMemory
	earned := cost / missDivisor
	if hit {
		p.hitRate += 1.0 / rateMemory
		earned = cost * hitGain
	}
	p.spent = max(p.spent-earned, 0)

	d := p.directory(id)
	p.filesRead -= len(d.read)
	due := d.noteRead(file, hit)
	p.filesRead += len(d.read)
	if !due || d.window == 0 && len(d.read) < 2 && !paying {
		return nil
	}
	switch {
	case d.window > 0:
	case paying:
		d.window = payingWindow
	default:
		d.window = firstWindow
	}
	d.hitsLeft = d.window / 2
	return d
}

func (p *policy) directory(id uint64) *directory {
	if p.directories == nil || len(p.directories) >= maxDirectories || p.filesRead >= maxFilesRead {
		p.directories, p.filesRead = map[uint64]*directory{}, 0
	}
	d := p.directories[id]
	if d == nil {
		d = &directory{read: map[uint64]struct{}{}}
		p.directories[id] = d
	}
	return d
}

// noteRead says whether the read is a reason to fill the window.
func (d *directory) noteRead(file uint64, hit bool) bool {
	d.lastRead = time.Now()
	if file == d.lastFile {
		return false
	}
	d.lastFile = file
	if d.wasRead(file) && !hit {
		d.repeats++
		if d.repeats < maxRepeats {
			return false
		}
		d.read, d.window = map[uint64]struct{}{}, 0
	}
	d.read[file], d.repeats = struct{}{}, 0
	d.hitsLeft--
	return !hit || d.hitsLeft <= 0
}

// filled records a filling of the window, which added some files and left some ahead of the reader.
// It is whole if it left out none of the directory's files.
//
// Listing a window costs time even if all of it is here already. So one that adds little shrinks.
func (d *directory) filled(added, ahead int, whole bool) {
	if added >= d.window/4 {
		d.window = min(2*d.window, maxWindow)
	} else {
		d.window = max(d.window/2, firstWindow)
	}
	switch {
	case whole:
		d.hitsLeft = math.MaxInt
	case ahead > 0:
		d.hitsLeft = (ahead + 1) / 2
	}
}

func (d *directory) wasRead(file uint64) bool {
	_, ok := d.read[file]
	return ok
}

func (p *policy) wasRead(file File) bool {
	d := p.directories[file.Directory]
	return d != nil && d.wasRead(file.Inode)
}

// forgetIdle forgets the directories that have not been read for some time.
func (p *policy) forgetIdle(age time.Duration) {
	maps.DeleteFunc(p.directories, func(_ uint64, d *directory) bool {
		idle := time.Since(d.lastRead) >= age
		if idle {
			p.filesRead -= len(d.read)
		}
		return idle
	})
}
