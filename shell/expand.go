package shell

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"dfs/mount/locate"
	"dfs/shell/glob"
)

// This file turns arguments into items.

// side says where an argument may point. An argument without a scheme is local
// for onDisk, and on the cluster otherwise.
type side int

const (
	onCluster side = iota
	onDisk
	onEither
)

// lookup says how to expand an argument.
type lookup struct {
	side      side
	follow    bool // follow a symbolic link in the last name, unless it is dangling
	literal   bool // the argument is not a glob
	unmatched bool // a glob may match nothing
}

// location is an argument, split at the end of its scheme and authority.
type location struct {
	volume       volume
	prefix, path string
	base         string // the directory that a relative path starts from
}

func (c *invocation) parseLocation(arg string, side side) (location, error) {
	scheme, rest, _ := strings.Cut(arg, ":")
	hasAuthority := strings.HasPrefix(rest, "//") && !strings.Contains(scheme, "/")
	isFile := scheme == "file" && strings.HasPrefix(rest, "/")
	switch {
	case arg == "":
		return location{}, usageErrorf("Can not create a Path from an empty string")
	case isFile && side == onCluster:
		return location{}, hadoopErrorf("`%s': Only -cp, and the local side of a copy, take file: URIs", arg)
	case isFile && hasAuthority && !strings.HasPrefix(rest, "///"):
		return location{}, hadoopErrorf("Wrong FS: %s, expected: file:///", arg)
	case isFile:
		name := strings.TrimPrefix(rest, "//")
		return location{volume: disk{}, prefix: strings.TrimSuffix(arg, name), path: name}, nil
	case side == onDisk:
		return location{volume: disk{}, path: arg}, nil
	case !hasAuthority:
		p := location{volume: cluster{c}, path: arg}
		if !path.IsAbs(arg) {
			p.base = "/user/" + c.names.User(uint32(syscall.Geteuid()))
		}
		return p, nil
	case scheme != "dfs":
		return location{}, hadoopErrorf("No FileSystem for scheme %q: write /PATH or dfs:///PATH", scheme)
	}
	authority, name, _ := strings.Cut(rest[len("//"):], "/")
	p := location{volume: cluster{c}, prefix: "dfs://" + authority, path: "/" + name}
	_, _, err := locate.Resolve(p.prefix, c.ClusterFile)
	return p, err
}

// found returns the item at a clean path, written the way that the argument was.
func (p location) found(name string) item {
	shown := p.prefix + name
	if p.base != "" {
		shown, _ = filepath.Rel(p.base, name) // both are absolute
	}
	return item{volume: p.volume, path: name, shown: shown}
}

func (p location) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(p.base, name)
}

// expandAll expands arguments, and reports those that it cannot.
func (c *invocation) expandAll(args []string, how lookup) (items []item) {
	for _, arg := range args {
		more, err := c.expand(arg, how)
		c.report(err)
		items = append(items, more...)
	}
	return items
}

// expandOne expands an argument that may name one file at most.
func (c *invocation) expandOne(arg string, how lookup) (item, error) {
	items, err := c.expand(arg, how)
	if err != nil {
		return item{}, err
	}
	if len(items) > 1 {
		return item{}, hadoopErrorf("`%s': Too many matches", arg)
	}
	return items[0], nil
}

// expand returns what a glob matches, in order, or the one item of a plain path, which need not exist.
func (c *invocation) expand(arg string, how lookup) ([]item, error) {
	p, err := c.parseLocation(arg, how.side)
	if err != nil {
		return nil, err
	}
	if !how.literal {
		patterns, plain, err := p.compile()
		if err != nil {
			return nil, err
		}
		if !plain {
			items, err := p.matchAll(patterns, how.follow)
			if err == nil && len(items) == 0 && !how.unmatched {
				err = item{shown: arg}.wrapError(syscall.ENOENT)
			}
			return items, err
		}
		p.path = glob.Unescape(p.path)
	}
	it, err := p.found(p.resolve(p.path)).lookUp(how.follow)
	if err != nil {
		return nil, err
	}
	if !it.exists() || how.literal {
		it.shown = p.prefix + p.path
	}
	return []item{it}, nil
}

// compile returns a pattern for each name of each path that the argument's groups expand to.
func (p location) compile() (patterns [][]glob.Name, plain bool, err error) {
	paths, err := glob.Paths(p.path)
	plain = slices.Equal(paths, []string{p.path})
	for _, spelled := range paths {
		if spelled == "" { // as in {a/b,}, which must not mean the whole home directory
			continue
		}
		var names []glob.Name
		for text := range strings.FieldsFuncSeq(p.resolve(spelled), func(r rune) bool { return r == '/' }) {
			name, err := glob.Compile(text)
			if err != nil {
				return nil, false, err
			}
			names, plain = append(names, name), plain && name.IsPlain()
		}
		patterns = append(patterns, names)
	}
	return patterns, plain, err
}

func (p location) matchAll(patterns [][]glob.Name, follow bool) ([]item, error) {
	matches := map[string]item{}
	for _, names := range patterns {
		items := []item{p.found("/")}
		var err error
		for _, name := range names {
			if items, err = p.matchIn(items, name); err != nil {
				return nil, err
			}
		}
		for _, it := range items {
			if !it.exists() || it.isSymlink() && follow {
				it, err = it.lookUp(follow)
			}
			if err != nil {
				return nil, err
			}
			if it.exists() {
				matches[it.path] = it
			}
		}
	}
	return slices.SortedFunc(maps.Values(matches), func(a, b item) int { return strings.Compare(a.path, b.path) }), nil
}

// matchIn returns the entries of directories that may fit a pattern. Only a
// wildcard needs a listing: other entries are not looked up, and need not exist.
func (p location) matchIn(dirs []item, pattern glob.Name) (entries []item, err error) {
	literals := pattern.Literals()
	for _, dir := range dirs {
		for _, name := range literals {
			if isName(name) {
				entries = append(entries, p.found(path.Join(dir.path, name)))
			}
		}
		if literals == nil {
			if entries, err = p.appendMatches(entries, dir, pattern); err != nil {
				return nil, err
			}
		}
	}
	return entries, nil
}

func (p location) appendMatches(matches []item, dir item, pattern glob.Name) (_ []item, err error) {
	if !dir.exists() || dir.isSymlink() {
		dir, err = dir.lookUp(true)
	}
	if err != nil || !dir.isDir() {
		return matches, err
	}
	for entry, err := range dir.volume.list(dir) {
		if isAbsent(err) {
			break
		}
		if err != nil {
			return nil, dir.wrapError(err)
		}
		if pattern.Match(entry.name()) {
			match := p.found(entry.path)
			match.attr = entry.attr
			matches = append(matches, match)
		}
	}
	return matches, nil
}

// isName says whether text can be the name of an entry, and so cannot lead out of its directory.
func isName(text string) bool {
	return text != "" && text != "." && text != ".." && !strings.ContainsAny(text, "/\x00")
}
