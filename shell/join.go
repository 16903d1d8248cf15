package shell

import (
	"cmp"
	"io"
	"os"
	"path"
	"slices"

	"dfs/client"
)

// The commands that put several files end to end.

func (c *invocation) appendToFile() error {
	if len(c.args) < 2 {
		return hadoopError("missing destination argument")
	}
	to, err := c.destination(lookup{follow: true})
	if err != nil {
		return err
	}
	var sources []item
	if len(c.args) > 1 && slices.Contains(c.args, "-") {
		return hadoopError("stdin (-) must be the sole input argument when present")
	}
	if c.args[0] != "-" {
		sources = c.expandAll(c.args, localPath)
	}
	if err := c.visitAll(sources, existing(item.mustNotBeDir)); err != nil || c.stderr.failed.Load() {
		return err
	}
	options := c.newFile(os.O_WRONLY | os.O_CREATE | os.O_APPEND)
	options.Parents, options.KeepLease = true, true
	file, err := c.dfs.OpenAt(c.ctx, client.PathRef(to.path), options)
	if err != nil {
		return to.wrapError(err)
	}
	out := progressWriter{file, to, &copier{invocation: c}}
	if len(sources) == 0 {
		_, err = c.input().WriteTo(out)
	}
	for _, from := range sources {
		if err == nil {
			err = writeContents(out, from)
		}
	}
	return cmp.Or(err, to.wrapError(file.Close()))
}

// writeContents writes out the contents of a file.
func writeContents(out io.Writer, from item) error {
	in, err := from.volume.open(from)
	if err != nil {
		return from.wrapError(err)
	}
	defer in.Close()
	if local, ok := in.(localSource); ok && local.size > 0 { // stop at its size: through a mount, it may be the destination itself
		in = localSource{io.NopCloser(io.LimitReader(local, int64(local.size))), local.size}
	}
	_, err = in.WriteTo(out)
	return from.wrapError(err)
}

func (c *invocation) getmerge() error {
	to, err := c.expandOne(c.pop(), localPath)
	if err = cmp.Or(err, to.mustNotBeDir()); err != nil {
		return err
	}
	var parts []item
	gather := func(it item) error {
		if it.isSymlink() {
			it, _ = it.lookUp(true) // a dangling link fails when it is read
		}
		if !it.isDir() && (it.attr.GetSize() > 0 || !c.flags.has("skip-empty-file")) {
			parts = append(parts, it)
		}
		return nil
	}
	err = c.each(c.args, func(it item) error {
		if it.isDir() {
			return c.visitEntries(it, gather)
		}
		return gather(it)
	})
	if err != nil || c.stderr.failed.Load() {
		return err
	}
	if err := os.MkdirAll(path.Dir(to.path), os.FileMode(c.defaults.dirMode().masked())); err != nil {
		return to.wrapError(err)
	}
	return c.merge(parts, to)
}

func (c *invocation) merge(parts []item, to item) error {
	c.flags["f"] = ""
	copier, err := c.newCopier()
	if err != nil {
		return err
	}
	into, err := copier.begin(to, nil)
	if err != nil {
		return err
	}
	defer copier.end(into)
	return copier.write(into, to, c.defaults.fileMode(), func(file io.Writer) error {
		out := progressWriter{file, to, copier}
		for _, part := range parts {
			err := writeContents(out, part)
			if err == nil && c.flags.has("nl") {
				_, err = io.WriteString(out, "\n")
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

const (
	concatUsage = "<target path> <src path> <src path> ..."
	concatBatch = 256 // the most that the namenode takes at once
)

func (c *invocation) concat() error {
	files := c.expandAll(c.args, lookup{})
	switch {
	case c.stderr.failed.Load() || c.ctx.Err() != nil:
		return nil
	case len(files) == 0:
		return hadoopError("Target path not specified. " + concatUsage)
	case len(files) < 3:
		return hadoopError("The number of source paths is less than 2. " + concatUsage)
	case !files[0].isFile():
		return hadoopErrorf("Target path %s does not exist or is not file.", files[0].uri())
	}
	var sources []string
	named := map[uint64]bool{files[0].attr.Inode: true}
	for _, file := range files[1:] {
		if !file.isFile() {
			return hadoopErrorf("%s does not exist or is not file.", file.uri())
		}
		if named[file.attr.Inode] {
			return usageErrorf("`%s' is named twice", file.shown)
		}
		sources, named[file.attr.Inode] = append(sources, file.path), true
	}
	for batch := range slices.Chunk(sources, concatBatch) {
		if err := c.dfs.Concat(c.ctx, files[0].path, batch...); err != nil {
			return files[0].wrapError(err)
		}
	}
	return nil
}
