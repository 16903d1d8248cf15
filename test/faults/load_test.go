package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"dfs/client"
	"dfs/rpc"
)

const (
	maxFiles     = 12 // of a worker
	maxFileSize  = 4 * miB
	maxSnapshots = 2
)

// mount is a mount that may be killed.
type mount struct {
	name, dir string
	life      atomic.Int64 // rises before it is killed or loses its session, and after it is back, so it is odd while down
}

// worker changes the files of one directory through any mount, and knows what they hold.
// Only the death of the mount, or of its session, excuses a failed call.
type worker struct {
	random *rand.Rand
	dfs    *client.Client
	mounts []*mount
	dir    string // in the cluster

	files     map[string][]byte // as acknowledged; no name is used twice
	snapshots []snapshot
	abandoned map[string]bool  // names that a dead mount's last request may yet make
	writtenIn map[string]int64 // the era in which each file's last change began
	serial    int

	here     string // dir, through the mount of this step
	doubt    doubt  // what this step leaves if the mount dies now
	steps    atomic.Int64
	verified int64 // bytes
}

type snapshot struct {
	name  string
	files map[string][]byte
}

// step does one random thing.
func (w *worker) step() error {
	through := pick(w.random, w.mounts)
	life := through.life.Load()
	if life%2 == 1 {
		return nil
	}
	w.here, w.doubt = filepath.Join(through.dir, w.dir), doubt{}
	began := era(w.mounts)
	err := w.choose()()
	if errors.Is(err, syscall.EBUSY) && w.writtenIn[w.doubt.names[0]] != era(w.mounts) {
		return w.resolve(w.doubt) // its mount died after the close, and before it gave back the lease
	}
	if _, failedCall := errors.AsType[syscall.Errno](err); failedCall && through.life.Load() != life {
		return w.resolve(w.doubt)
	}
	if err != nil {
		return fmt.Errorf("%s through %s: %w", w.dir, through.name, err)
	}
	if names := w.doubt.names; len(names) == 1 {
		w.writtenIn[names[0]] = began
	}
	w.steps.Add(1)
	return nil
}

// era changes whenever a mount dies.
func era(mounts []*mount) (era int64) {
	for _, m := range mounts {
		era += (m.life.Load() + 1) / 2
	}
	return era
}

func (w *worker) choose() func() error {
	switch {
	case len(w.files) < 2:
		return w.create
	case len(w.files) > maxFiles:
		return w.remove
	}
	return pick(w.random, []func() error{
		w.create, w.create, w.create, w.extend, w.extend, w.extend, w.truncate, w.rename, w.remove,
		w.read, w.read, w.read, w.read, w.readSnapshot, w.replicate, w.code, w.snapshot, w.exceedQuota,
	})
}

func (w *worker) newName() string {
	w.serial++
	return fmt.Sprint("f", w.serial)
}

func (w *worker) anyOf(files map[string][]byte) string {
	return pick(w.random, slices.Sorted(maps.Keys(files)))
}

func (w *worker) someBytes() []byte {
	return randomBytes(w.random, 1+w.random.IntN(pick(w.random, []int{200, 200, 16 * kiB, 16 * kiB, 400 * kiB, 2500 * kiB})))
}

func (w *worker) create() error {
	w.doubt = doubt{names: []string{w.newName()}, contents: versions{nil}, mayBeGone: true}
	return w.write(os.O_CREATE | os.O_EXCL)
}

// extend appends to a file, or replaces one that has grown large.
func (w *worker) extend() error {
	name := w.anyOf(w.files)
	w.doubt = doubt{names: []string{name}, contents: versions{w.files[name]}}
	if len(w.files[name]) > maxFileSize/2 {
		w.doubt.contents = w.doubt.contents.truncated(0)
		return w.write(os.O_TRUNC)
	}
	return w.write(0)
}

// write opens the file in doubt, adds to it, rewrites and syncs what it added, and closes it.
func (w *worker) write(flag int) error {
	name, floor := w.doubt.names[0], len(w.doubt.contents.newest())
	file, err := open(filepath.Join(w.here, name), os.O_RDWR|flag)
	if err != nil {
		return err
	}
	defer file.Close()
	for range 1 + w.random.IntN(4) {
		if err := w.writeOnce(file, floor); err != nil {
			return err
		}
	}
	if err := file.Close(); err != nil {
		return err
	}
	w.files[name] = w.doubt.contents.newest()
	return nil
}

func (w *worker) writeOnce(file *os.File, floor int) error {
	data, offset := w.someBytes(), len(w.doubt.contents.newest())
	if offset+len(data) > maxFileSize || w.random.IntN(4) == 0 {
		offset = floor + w.random.IntN(offset-floor+1)
	}
	w.doubt.contents = w.doubt.contents.written(data, offset)
	if _, err := file.WriteAt(data, int64(offset)); err != nil || w.random.IntN(2) == 0 {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	w.doubt.contents, w.doubt.mayBeGone = versions{w.doubt.contents.newest()}, false
	return nil
}

func (w *worker) truncate() error {
	name := w.anyOf(w.files)
	size := w.random.IntN(len(w.files[name])*5/4 + 1)
	w.doubt = doubt{names: []string{name}, contents: versions{w.files[name]}.truncated(size)}
	if err := os.Truncate(filepath.Join(w.here, name), int64(size)); err != nil {
		return err
	}
	w.files[name] = w.doubt.contents.newest()
	return nil
}

func (w *worker) rename() error {
	from, to := w.anyOf(w.files), w.newName()
	w.doubt = doubt{names: []string{from, to}, contents: versions{w.files[from]}}
	if err := syscall.Rename(filepath.Join(w.here, from), filepath.Join(w.here, to)); err != nil {
		return fmt.Errorf("rename %s: %w", from, err)
	}
	w.files[to], w.writtenIn[to] = w.files[from], w.writtenIn[from]
	delete(w.files, from)
	return nil
}

func (w *worker) remove() error {
	name := w.anyOf(w.files)
	w.doubt = doubt{names: []string{name}, contents: versions{w.files[name]}, mayBeGone: true}
	if err := syscall.Unlink(filepath.Join(w.here, name)); err != nil {
		return fmt.Errorf("unlink %s: %w", name, err)
	}
	delete(w.files, name)
	return nil
}

func (w *worker) read() error {
	name := w.anyOf(w.files)
	return w.compare(filepath.Join(w.here, name), w.files[name])
}

func (w *worker) readSnapshot() error {
	if len(w.snapshots) == 0 {
		return w.snapshot()
	}
	taken := pick(w.random, w.snapshots)
	name := w.anyOf(taken.files)
	return w.compare(filepath.Join(w.here, ".snapshot", taken.name, name), taken.files[name])
}

func (w *worker) compare(path string, want []byte) error {
	got, err := readFile(path)
	if err != nil {
		return err
	}
	if err := (versions{want}).check(got); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	w.verified += int64(len(got))
	return nil
}

func (w *worker) setAttribute(attribute string, values ...string) error {
	name, value := w.anyOf(w.files), pick(w.random, values)
	if err := syscall.Setxattr(filepath.Join(w.here, name), attribute, []byte(value), 0); err != nil {
		return fmt.Errorf("set %s of %s to %s: %w", attribute, name, value, err)
	}
	return nil
}

func (w *worker) replicate() error { return w.setAttribute("user.dfs.replication", "2", "3", "4") }

func (w *worker) code() error {
	if err := w.setAttribute("user.dfs.ec", "rs-3-2", "rs-3-2", "none"); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil // too few datanodes are in service just now
}

func (w *worker) snapshot() error {
	if len(w.snapshots) == maxSnapshots {
		if err := w.dfs.DeleteSnapshot(ctx, w.dir, w.snapshots[0].name); err != nil {
			return err
		}
		w.snapshots = w.snapshots[1:]
	}
	w.snapshots = append(w.snapshots, snapshot{w.newName(), maps.Clone(w.files)})
	return w.dfs.CreateSnapshot(ctx, w.dir, w.snapshots[len(w.snapshots)-1].name)
}

// exceedQuota writes too much in a directory of its own.
func (w *worker) exceedQuota() error {
	name := w.newName()
	dir := path.Join(w.dir, name)
	w.abandoned[name] = true
	if err := errors.Join(w.dfs.Mkdir(ctx, dir, 0o755), w.dfs.SetXattr(ctx, dir, "user.dfs.quota.bytes", []byte("1000"))); err != nil {
		return err
	}
	switch err := writeFile(filepath.Join(w.here, name, "f"), make([]byte, 64*kiB)); {
	case err == nil:
		return fmt.Errorf("%s took more than its quota", dir)
	case !errors.Is(err, syscall.EDQUOT):
		return err
	}
	delete(w.abandoned, name)
	return w.dfs.RemoveAll(ctx, dir)
}

// resolve checks what a dead mount left of a file, and then gives the file up.
func (w *worker) resolve(d doubt) error {
	found := d.mayBeGone || len(d.names) == 0
	for _, name := range d.names {
		delete(w.files, name)
		w.abandoned[name] = true
		got, err := w.dfs.ReadFile(ctx, path.Join(w.dir, name))
		if err == nil {
			found, err = true, errors.Join(d.contents.check(got), w.dfs.Remove(ctx, path.Join(w.dir, name)))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && (rpc.CodeOf(err) != rpc.Code_STALE || !d.mayBeGone) {
			return fmt.Errorf("%s/%s after its mount died: %w", w.dir, name, err)
		}
	}
	if !found {
		return fmt.Errorf("%s/%s was lost with its mount", w.dir, d.names[0])
	}
	return nil
}

// audit reads everything through a mount, and looks for names that should be gone.
func (w *worker) audit() error {
	here := filepath.Join(pick(w.random, w.mounts).dir, w.dir)
	trees := map[string]map[string][]byte{here: w.files}
	for _, taken := range w.snapshots {
		trees[filepath.Join(here, ".snapshot", taken.name)] = taken.files
	}
	var problems []error
	for dir, files := range trees {
		for name, want := range files {
			problems = append(problems, w.compare(filepath.Join(dir, name), want))
		}
	}
	entries, err := w.dfs.ReadDir(ctx, w.dir)
	for _, entry := range entries {
		if _, known := w.files[entry.Name()]; !known && !w.abandoned[entry.Name()] {
			problems = append(problems, fmt.Errorf("%s/%s has come back", w.dir, entry.Name()))
		}
	}
	return errors.Join(append(problems, err)...)
}

func (w *worker) deleteEverything() error {
	for _, taken := range w.snapshots {
		if err := w.dfs.DeleteSnapshot(ctx, w.dir, taken.name); err != nil {
			return err
		}
	}
	return w.dfs.RemoveAll(ctx, w.dir)
}
