package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"dfs/internal/parallel"
)

// files describes a set of files, and how a program uses them.
type files struct {
	count int
	// Sizes are spread between least and most, evenly on a logarithmic scale, and the
	// count is what scales. Without most, files have the size least, and that scales.
	least, most int
	call        int // bytes in a read or a write
	threads     int
	sync        bool // fsync before close
	flat        bool // one directory, and not one for every perDirectory files
}

const perDirectory = 100

// file is a path, and where its bytes lie in the inputs' data.
type file struct {
	path       string
	start, end int
}

// plan returns the files, which are the same in every turn, and their total size.
func (f files) plan(t *turn) (all []file, total int) {
	count, size := t.scaled(f.count), f.least
	if f.most == 0 && f.least > 0 {
		count, size = f.count, t.scaled(f.least)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range count {
		if f.most > 0 {
			size = int(float64(f.least) * math.Pow(float64(f.most)/float64(f.least), random.Float64()))
		}
		dir := i / perDirectory
		if f.flat {
			dir = 0
		}
		all = append(all, file{fmt.Sprintf("%s/tree/%d/file-%d", t.dir, dir, i), total, total + size})
		total += size
	}
	return all, total
}

// each does something to every file, from a number of threads.
func each(all []file, threads int, do func(file) error) error {
	group := parallel.New()
	threads = max(threads, 1)
	for first := range threads {
		group.Go(func() error {
			for _, one := range all[len(all)*first/threads : len(all)*(first+1)/threads] {
				if err := do(one); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// perFile makes a row count files and not bytes.
func perFile(f files, run func(*turn) error) func(*turn) error {
	return func(t *turn) error {
		err := run(t)
		all, _ := f.plan(t)
		t.last.amount = len(all)
		return err
	}
}

// using opens a file for the length of a call.
func using(path string, flag int, use func(*os.File) error) error {
	opened, err := os.OpenFile(path, flag, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(use(opened), opened.Close())
}

const create = os.O_WRONLY | os.O_CREATE | os.O_EXCL

func (f files) write(t *turn) error {
	all, total := f.plan(t)
	data := t.data(total)
	for i, one := range all {
		if dir := filepath.Dir(one.path); i == 0 || dir != filepath.Dir(all[i-1].path) {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
		}
	}
	err := t.time(total, func() error {
		return each(all, f.threads, func(one file) error {
			return using(one.path, create, func(w *os.File) error { return f.fill(w, data[one.start:one.end]) })
		})
	})
	if err != nil {
		return err
	}
	return verify(t, all, data)
}

func (f files) fill(w *os.File, data []byte) error {
	for piece := range slices.Chunk(data, max(f.call, 1)) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	if f.sync {
		return w.Sync()
	}
	return nil
}

// load reads a whole file into its part of buffer, and then on to its end, as cat would.
func load(one file, call int, buffer []byte) error {
	return using(one.path, os.O_RDONLY, func(r *os.File) error {
		for piece := range slices.Chunk(buffer[one.start:one.end], call) {
			if _, err := io.ReadFull(r, piece); err != nil {
				return fmt.Errorf("reading %s: %w", one.path, err)
			}
		}
		if _, err := r.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			return errors.Join(fmt.Errorf("%s does not end where it should", one.path), err)
		}
		return nil
	})
}

func compare(all []file, buffer, data []byte) error {
	return each(all, 1, func(one file) error {
		if !bytes.Equal(buffer[one.start:one.end], data[one.start:one.end]) {
			return fmt.Errorf("%s has the wrong bytes", one.path)
		}
		return nil
	})
}

// verify checks, without timing it, what the servers hold.
func verify(t *turn, all []file, data []byte) error {
	buffer := t.buffer(len(data))
	if err := t.dropCaches(); err != nil {
		return err
	}
	if err := each(all, untimedThreads, func(one file) error { return load(one, mib, buffer) }); err != nil {
		return err
	}
	return compare(all, buffer, data)
}

func (f files) read(t *turn) error {
	all, total := f.plan(t)
	return f.readAll(t, all, total)
}

func (f files) readAll(t *turn, all []file, total int) error {
	buffer := t.buffer(total)
	err := t.time(total, func() error {
		return each(all, f.threads, func(one file) error { return load(one, f.call, buffer) })
	})
	if err != nil {
		return err
	}
	return compare(all, buffer, t.data(total))
}

// reread reads once more before the clock starts, as some peers drop a file's pages at its second open.
func (f files) reread(t *turn) error {
	if err := f.read(t); err != nil {
		return err
	}
	return f.read(t)
}

// readShuffled reads the files in no order, as a training job does.
func (f files) readShuffled(t *turn) error {
	all, total := f.plan(t)
	rand.New(rand.NewPCG(3, 3)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return f.readAll(t, all, total)
}

// readAtRandom reads one page in 64 of the first file, none of them twice.
func (f files) readAtRandom(t *turn) error {
	const page = 4 * kib
	all, total := f.plan(t)
	pages := rand.New(rand.NewPCG(2, 2)).Perm((total + page - 1) / page)
	var reads []file
	for _, n := range pages[:(len(pages)+63)/64] {
		reads = append(reads, file{all[0].path, n * page, min((n+1)*page, total)})
	}
	buffer := t.buffer(total)
	err := t.time(len(reads), func() error {
		return using(all[0].path, os.O_RDONLY, func(r *os.File) error {
			return each(reads, 1, func(one file) error {
				_, err := r.ReadAt(buffer[one.start:one.end], int64(one.start))
				return err
			})
		})
	})
	if err != nil {
		return err
	}
	return compare(reads, buffer, t.data(total))
}

func appendAndSync(t *turn) error {
	const record = 200
	count := t.scaled(500)
	log := file{t.path("log"), 0, count * record}
	data := t.data(log.end)
	err := t.time(count, func() error {
		return using(log.path, create|os.O_APPEND, func(w *os.File) (err error) {
			for at := 0; at < len(data) && err == nil; at += record {
				err = files{call: record, sync: true}.fill(w, data[at:at+record])
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	return verify(t, []file{log}, data)
}
