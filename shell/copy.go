package shell

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/semaphore"
)

// The commands that copy or move to a destination.

var localPath = lookup{side: onDisk, follow: true, literal: true}

func (c *invocation) put() error { return c.upload(localPath, nil) }

func (c *invocation) moveFromLocal() error {
	return c.upload(lookup{side: onDisk, literal: true}, removeCopied)
}

// removeCopied removes a local file that has not changed since it was copied, or an empty directory.
func removeCopied(from item) error {
	// If the source is in a mount of the cluster, the copy may have replaced it. A stat
	// could return cached attributes, so an open refreshes them first.
	if from.isFile() {
		if fresh, err := from.volume.open(from); err == nil {
			_ = fresh.Close() // nothing was written
		}
	}
	now, err := from.lookUp(false)
	if err != nil || !now.exists() {
		return err
	}
	old := from.attr
	if !from.isDir() && (now.attr.Inode != old.Inode || now.attr.Size != old.Size || now.attr.Mtime != old.Mtime) {
		return errors.New("it changed while it was copied, and is kept")
	}
	return os.Remove(from.path)
}

func (c *invocation) upload(sources lookup, done func(item) error) error {
	if c.flags.has("l") {
		c.defaults.replication = 1
	}
	copier, err := c.newCopier()
	if err != nil {
		return err
	}
	copier.done = done
	to, err := c.destination(lookup{follow: true})
	if err != nil {
		return err
	}
	if slices.Equal(c.args, []string{"-"}) {
		return copier.copyInput(to)
	}
	return copier.copyAll(c.expandAll(c.args, sources), to)
}

func (c *invocation) get() error { return c.copyBetween(lookup{follow: true}, localPath) }

func (c *invocation) cp() error {
	either := lookup{side: onEither, follow: true}
	return c.copyBetween(either, either)
}

func (c *invocation) copyBetween(sources, destination lookup) error {
	copier, err := c.newCopier()
	if err != nil {
		return err
	}
	to, err := c.destination(destination)
	if err != nil {
		return err
	}
	return copier.copyAll(c.expandAll(c.args, sources), to)
}

func (c *invocation) newCopier() (*copier, error) {
	copier := &copier{invocation: c, replace: c.flags.has("f"), threads: defaultThreads, large: largeShare}
	if c.flags.has("p") {
		copier.keep = cmp.Or(strings.ToLower(c.flags["p"]), "top")
	}
	if unknown := strings.Trim(copier.keep, "topax"); unknown != "" {
		return nil, usageErrorf("No attribute for %s", unknown[:1])
	}
	if c.flags.has("t") {
		threads, err := number(c.flags["t"], 32)
		if err != nil {
			return nil, err
		}
		copier.threads, copier.large = min(max(threads, 1), maxThreads), 1
	}
	copier.slots = semaphore.NewWeighted(copier.threads)
	return copier, nil
}

// destination takes the last argument, unless it is the only one.
func (c *invocation) destination(how lookup) (item, error) {
	if len(c.args) < 2 {
		return c.expandOne(".", how)
	}
	return c.expandOne(c.pop(), how)
}

// receivingDir checks a destination for a number of sources, and returns the directory that they will be in.
func receivingDir(to item, sources int, replace bool) (item, error) {
	switch {
	case to.isDir() || sources > 1:
		return to, to.mustBeDir()
	case to.exists() && !replace:
		return to, to.wrapError(syscall.EEXIST)
	}
	return to.parentForCreate()
}

// targetOf returns where a source goes.
func targetOf(from, to item) (item, error) {
	target, name := to, from.name()
	if name == "." || name == ".." { // only on the local disk
		here, _ := syscall.Getwd()
		name = path.Base(path.Join(here, from.path))
	}
	if to.isDir() && isName(name) {
		target = to.child(name, nil)
	}
	if from.isDir() && from.volume == to.volume {
		if target.path == from.path {
			return target, hadoopErrorf("`%s' to `%s': are identical", from.shown, target.uri())
		}
		if strings.HasPrefix(target.path, strings.TrimSuffix(from.path, "/")+"/") {
			return target, hadoopErrorf("`%s' to `%s': is a subdirectory of itself", from.shown, target.shown)
		}
	}
	return target, nil
}

// begin opens the directory that a destination's files will be in, and shows the bar.
func (c *copier) begin(to item, sources []item) (*sharedFolder, error) {
	dir, err := receivingDir(to, len(sources), c.replace)
	if err != nil {
		return nil, err
	}
	f, err := dir.volume.openFolder(dir)
	if err != nil {
		return nil, dir.wrapError(err)
	}
	if c.Progress != nil && !to.isSpecialFile() {
		var bytes int64
		for _, from := range sources {
			if from.exists() {
				bytes += from.volume.measure(from)
			}
		}
		c.bar = c.Progress(cmp.Or(bytes, -1))
	}
	c.top = dir
	return newSharedFolder(f, func() {}), nil
}

func (c *copier) end(into *sharedFolder) {
	c.wait()
	into.release()
	if c.bar != nil {
		_ = c.bar.Finish()
	}
}

func (c *copier) copyAll(sources []item, to item) error {
	into, err := c.begin(to, sources)
	if err != nil {
		return err
	}
	defer c.end(into)
	started := map[string]bool{}
	return c.visitAll(sources, existing(func(from item) error {
		target, err := targetOf(from, to)
		if err != nil {
			return err
		}
		if started[target.path] { // two sources with the same name are copied in order
			c.wait()
		}
		started[target.path] = true
		if target.isDir() { // the source is the root, and has no name to make
			c.wait()
			return c.copyEntries(from, into, to)
		}
		if c.done != nil { // a move does not merge trees
			if taken, _ := target.lookUp(false); taken.isDir() {
				return target.wrapError(syscall.EEXIST)
			}
		}
		return c.copy(from, into, target)
	}))
}

// copyInput copies standard input.
func (c *copier) copyInput(to item) (err error) {
	if to.isDir() {
		if to, err = to.child("-", nil).lookUp(false); err != nil {
			return err
		}
	}
	if to.isDir() {
		return to.wrapError(syscall.EEXIST)
	}
	if !to.exists() {
		if err := c.makeDirectory(path.Dir(to.path), true); err != nil {
			return to.wrapError(err)
		}
	}
	c.Progress = nil // the input may be the terminal
	into, err := c.begin(to, nil)
	if err != nil {
		return err
	}
	defer c.end(into)
	return c.write(into, to, c.defaults.fileMode(), func(out io.Writer) error {
		_, err := c.input().WriteTo(progressWriter{out, to, c})
		return err
	})
}

func (c *invocation) input() source { return localSource{ReadCloser: io.NopCloser(c.Stdin)} }

func (c *invocation) mv() error {
	to, err := c.destination(lookup{follow: true})
	if err != nil {
		return err
	}
	sources := c.expandAll(c.args, lookup{})
	if _, err := receivingDir(to, len(sources), false); err != nil {
		return err
	}
	return c.visitAll(sources, existing(func(from item) error {
		target, err := targetOf(from, to)
		if err == nil {
			err = c.dfs.RenameNoReplace(c.ctx, from.path, target.path)
		}
		if errors.Is(err, syscall.EEXIST) {
			return target.wrapError(err)
		}
		return err
	}))
}
