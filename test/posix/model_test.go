package posix

import (
	"bytes"
	"slices"

	"golang.org/x/sys/unix"
)

// model is the contract, for regular files under a few names on two mounts.
type model struct {
	names       map[string]*inode
	descriptors []*descriptor
	trash       []*inode
}

type inode struct {
	data  []byte
	held  []bool // for each byte, that it is in no hole
	links int
}

type descriptor struct {
	fd      int
	mount   int
	flags   int
	inode   *inode
	floor   int          // it may not change bytes below this
	filled  map[int]bool // the holes below floor that it has written to
	ownFrom int          // no other descriptor wrote from here on
	refused bool         // one of its writes was
	lastEnd int          // of its last refused write, and of those that followed on
	behind  bool         // the other mount has changed the file, which this one may not know yet
	touched bool         // its mount may hold the file for writing
}

func (d *descriptor) reads() bool  { return d.flags&unix.O_ACCMODE != unix.O_WRONLY }
func (d *descriptor) writes() bool { return d.flags&unix.O_ACCMODE != unix.O_RDONLY }

// open returns the new descriptor, without its fd.
func (m *model) open(mount int, name string, flags int) (*descriptor, error) {
	file := m.names[name]
	switch {
	case file == nil && flags&unix.O_CREAT == 0:
		return nil, unix.ENOENT
	case file == nil:
		file = &inode{links: 1}
		m.names[name] = file
	case flags&unix.O_EXCL != 0:
		return nil, unix.EEXIST
	case flags&unix.O_TRUNC != 0:
		m.truncate(mount, file, 0)
	}
	opened := &descriptor{mount: mount, flags: flags, inode: file, floor: len(file.data), ownFrom: len(file.data), filled: map[int]bool{}}
	m.descriptors = append(m.descriptors, opened)
	return opened, nil
}

func (m *model) close(d *descriptor) {
	m.descriptors = slices.DeleteFunc(m.descriptors, func(other *descriptor) bool { return other == d })
}

func (m *model) write(d *descriptor, data []byte, offset int) error {
	if !d.writes() {
		return unix.EBADF
	}
	file := d.inode
	if d.flags&unix.O_APPEND != 0 {
		offset = len(file.data)
	}
	if !d.mayFill(offset, min(offset+len(data), d.floor)) || d.refused && offset != len(file.data) {
		if d.reads() && bytes.HasPrefix(file.data[min(offset, len(file.data)):], data) {
			return nil
		}
		d.refused = true
		return unix.EPERM
	}
	file.resize(max(len(file.data), offset+len(data)))
	copy(file.data[offset:], data)
	for i := offset; i < offset+len(data); i++ {
		file.held[i] = true
		if i < d.floor {
			d.filled[i] = true
		}
	}
	for _, other := range m.descriptors {
		if other.inode == file && other != d {
			other.ownFrom = max(other.ownFrom, offset+len(data))
		}
	}
	m.changed(d.mount, file)
	return nil
}

func (file *inode) resize(size int) {
	file.data = append(file.data, make([]byte, max(size-len(file.data), 0))...)[:size]
	file.held = append(file.held, make([]bool, max(size-len(file.held), 0))...)[:size]
}

func (d *descriptor) mayFill(start, end int) bool {
	for i := start; i < end; i++ {
		if d.inode.held[i] && !d.filled[i] {
			return false
		}
	}
	return true
}

func (m *model) ftruncate(d *descriptor, size int) error {
	file := d.inode
	if d.refused && (size < d.ownFrom || size > len(file.data)) {
		return unix.EPERM
	}
	if size > 0 && size < d.ownFrom {
		m.trash = append(m.trash, &inode{data: slices.Clone(file.data)})
	}
	m.truncate(d.mount, file, size)
	return nil
}

func (m *model) truncate(mount int, file *inode, size int) {
	if size == 0 && len(file.data) > 0 {
		m.trash = append(m.trash, &inode{data: slices.Clone(file.data)})
	}
	file.resize(size)
	m.changed(mount, file)
}

// changed lowers the floors to a cut, and raises the other mount's over what it did not add.
func (m *model) changed(mount int, file *inode) {
	for _, d := range m.descriptors {
		if d.inode == file && d.mount == mount {
			d.floor, d.ownFrom = min(d.floor, len(file.data)), min(d.ownFrom, len(file.data))
		} else if d.inode == file {
			d.floor, d.ownFrom, d.behind = len(file.data), len(file.data), true
			clear(d.filled)
		}
	}
}

func (m *model) unlink(name string) error {
	file := m.names[name]
	if file == nil {
		return unix.ENOENT
	}
	delete(m.names, name)
	file.links--
	m.trash = append(m.trash, file)
	return nil
}

func (m *model) link(from, to string) error {
	if m.names[from] == nil {
		return unix.ENOENT
	}
	if m.names[to] != nil {
		return unix.EEXIST
	}
	m.names[to] = m.names[from]
	m.names[to].links++
	return nil
}

func (m *model) rename(from, to string, flags uint) error {
	source, target := m.names[from], m.names[to]
	switch {
	case source == nil, target == nil && flags == unix.RENAME_EXCHANGE:
		return unix.ENOENT
	case target != nil && flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case source == target:
	case flags == unix.RENAME_EXCHANGE:
		m.names[from], m.names[to] = target, source
	default:
		_ = m.unlink(to) // there may be nothing to replace
		m.names[to] = source
		delete(m.names, from)
	}
	return nil
}
