// Package bench measures a cluster through the Go client. Every name that it
// makes is new, so it never harms what is already there, and it checks what it reads.
package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"dfs/client"
	"dfs/internal/parallel"
)

// Load describes a measurement.
type Load struct {
	Dir     string // it is made if it is missing
	Count   int    // of files
	Size    int64  // of each
	Threads int
	// Begin is called when a phase starts, with its number of steps, and returns
	// what to call for each step. That is called from many goroutines.
	Begin func(phase string, steps int64) (step func())
	// Report is called when a phase ends.
	Report func(Result)
}

// Result is the outcome of one phase.
type Result struct {
	Phase      string
	Operations int
	Bytes      int64
	Elapsed    time.Duration
}

// chunk is how much one call writes or reads.
const chunk = 1 << 20

type run struct {
	Load
	dfs    *client.Client
	prefix string // of every path
	noise  []byte // two chunks, out of which each chunk of each file is cut
}

func start(ctx context.Context, dfs *client.Client, load Load) (*run, error) {
	r := &run{Load: load, dfs: dfs, noise: make([]byte, 2*chunk)}
	r.prefix = path.Join(load.Dir, "bench-"+strings.ToLower(rand.Text()[:8]))
	_, _ = rand.Read(r.noise) // it cannot fail
	return r, dfs.MkdirAll(ctx, load.Dir, 0o755)
}

// Files writes files, and leaves them in place.
func Files(ctx context.Context, dfs *client.Client, load Load) error {
	r, err := start(ctx, dfs, load)
	if err != nil {
		return err
	}
	r.prefix += "-"
	return r.phase(ctx, "create", load.Size, r.write)
}

// Stream writes files and reads them back.
func Stream(ctx context.Context, dfs *client.Client, load Load) error {
	return inScratch(ctx, dfs, load, func(r *run) error {
		if err := r.phase(ctx, "write", load.Size, r.write); err != nil {
			return err
		}
		return r.phase(ctx, "read", load.Size, r.read)
	})
}

// Ops measures the namenode alone, with empty files.
func Ops(ctx context.Context, dfs *client.Client, load Load) error {
	load.Size = 0
	return inScratch(ctx, dfs, load, func(r *run) error {
		phases := []struct {
			name string
			do   func(ctx context.Context, name string) error
		}{
			{"mkdir", func(ctx context.Context, name string) error { return dfs.Mkdir(ctx, name+".d", 0o755) }},
			{"stat", func(ctx context.Context, name string) error { _, err := dfs.Stat(ctx, name); return err }},
			{"chmod", func(ctx context.Context, name string) error { return dfs.Chmod(ctx, name, 0o600) }},
			{"rename", func(ctx context.Context, name string) error { return dfs.Rename(ctx, name, name+".moved") }},
			{"delete", func(ctx context.Context, name string) error {
				return dfs.RemoveWith(ctx, name+".moved", client.RemoveOptions{SkipTrash: true})
			}},
		}
		err := r.phase(ctx, "create", 0, r.write)
		for _, phase := range phases {
			if err != nil {
				break
			}
			err = r.phase(ctx, phase.name, 0, func(ctx context.Context, file int, step func()) error {
				defer step()
				return phase.do(ctx, r.name(file))
			})
		}
		return err
	})
}

// inScratch measures in a new directory, which it then removes for good.
func inScratch(ctx context.Context, dfs *client.Client, load Load, measure func(*run) error) error {
	r, err := start(ctx, dfs, load)
	if err != nil {
		return err
	}
	scratch := r.prefix
	if err := dfs.Mkdir(ctx, scratch, 0o700); err != nil {
		return err
	}
	r.prefix += "/"
	err = measure(r)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return errors.Join(err, dfs.RemoveWith(ctx, scratch, client.RemoveOptions{Tree: true, SkipTrash: true}))
}

// phase runs an action on every file, and reports the result. Each chunk of size is a step of progress.
func (r *run) phase(ctx context.Context, name string, size int64, do func(ctx context.Context, file int, step func()) error) error {
	step := r.Begin(name, int64(r.Count)*max(1, (size+chunk-1)/chunk))
	threads, ctx := parallel.WithContext(ctx)
	var taken atomic.Int64
	began := time.Now()
	for range min(r.Threads, r.Count) {
		threads.Go(func() error {
			for file := int(taken.Add(1)); file <= r.Count; file = int(taken.Add(1)) {
				if err := errors.Join(ctx.Err(), do(ctx, file, step)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := threads.Wait(); err != nil {
		return err
	}
	r.Report(Result{Phase: name, Operations: r.Count, Bytes: int64(r.Count) * size, Elapsed: time.Since(began)})
	return nil
}

func (r *run) name(file int) string { return fmt.Sprintf("%s%08d", r.prefix, file) }

// contents returns the chunk of a file at an offset. Adjacent chunks have different contents.
func (r *run) contents(file int, offset int64) []byte {
	from := (int64(file)*7919 + offset/chunk*104729) % chunk
	return r.noise[from:][:min(chunk, r.Size-offset)]
}

func (r *run) write(ctx context.Context, file int, step func()) error {
	out, err := r.dfs.OpenFile(ctx, r.name(file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if r.Size == 0 {
		step()
	}
	for offset := int64(0); offset < r.Size && err == nil; offset += chunk {
		_, err = out.Write(r.contents(file, offset))
		step()
	}
	return cmp.Or(err, out.Close())
}

func (r *run) read(ctx context.Context, file int, step func()) error {
	in, err := r.dfs.Open(ctx, r.name(file))
	if err != nil {
		return err
	}
	defer in.Close()
	buffer := make([]byte, min(chunk, r.Size))
	for offset := int64(0); offset < r.Size; offset += chunk {
		want := r.contents(file, offset)
		if _, err := io.ReadFull(in, buffer[:len(want)]); err != nil {
			return err
		}
		if !bytes.Equal(buffer[:len(want)], want) {
			return fmt.Errorf("%s does not hold what was written at offset %d", r.name(file), offset)
		}
		step()
	}
	return nil
}
