package client

import (
	"errors"
	"io"
	"io/fs"
	"math"

	"golang.org/x/sys/unix"

	"dfs/client/internal/memory"
	"dfs/client/internal/openfile"
	"dfs/rpc"
)

// The methods here are those of os.File.

// Read reads from the file's offset. At the end of a file that is growing, a
// later Read returns what has been committed since.
func (f *File) Read(p []byte) (int, error) {
	f.cursor.Lock()
	defer f.cursor.Unlock()
	n, err := f.descriptor.Read(f.ctx, p, f.offset, 1)
	f.offset += int64(n)
	if err == nil && n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, f.pathError("read", err)
}

// ReadAt fills p from an offset, or says why not.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.ReadAtContext(f.ctx, p, offset)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, f.pathError("read", err)
}

// WriteTo writes the rest of the file to w, without copying it first.
func (f *File) WriteTo(w io.Writer) (total int64, err error) {
	f.cursor.Lock()
	defer f.cursor.Unlock()
	for {
		view, err := f.View(f.ctx, f.offset, memory.MaxBuffer)
		if err != nil {
			return total, f.pathError("read", err)
		}
		n, err := view.WriteTo(w)
		view.Release()
		f.offset, total = f.offset+n, total+n
		if err != nil || n == 0 {
			return total, err
		}
	}
}

// Write writes at the file's offset or, with O_APPEND, at its end.
func (f *File) Write(p []byte) (n int, err error) {
	f.cursor.Lock()
	defer f.cursor.Unlock()
	offset := f.offset
	if f.appends {
		offset, n, err = f.Append(f.ctx, p)
	} else {
		n, err = f.WriteAtContext(f.ctx, p, offset)
	}
	if n > 0 {
		f.offset = offset + int64(n)
	}
	return n, f.pathError("write", err)
}

// WriteString is Write for a string.
func (f *File) WriteString(s string) (int, error) { return f.Write([]byte(s)) }

// WriteAt writes at an offset.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	if f.appends {
		return 0, f.pathError("write", rpc.Errorf(rpc.Code_INVALID, "WriteAt does not go with O_APPEND"))
	}
	n, err := f.WriteAtContext(f.ctx, p, offset)
	return n, f.pathError("write", err)
}

// ReadFrom writes all that r holds.
func (f *File) ReadFrom(r io.Reader) (int64, error) {
	// It is not from the budget: a writer that waited for memory while it held some could deadlock.
	buffer := memory.Unlimited(256 << 10)
	defer buffer.Free()
	return io.CopyBuffer(struct{ io.Writer }{f}, struct{ io.Reader }{r}, buffer.Bytes)
}

// Seek sets the file's offset. Whence may also be SEEK_DATA or SEEK_HOLE.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.cursor.Lock()
	defer f.cursor.Unlock()
	err := f.descriptor.CheckOpen()
	if err == nil {
		offset, err = f.resolve(offset, whence)
	}
	if err == nil && offset < 0 {
		err = openfile.ErrNegative
	}
	if err != nil {
		return 0, f.pathError("seek", err)
	}
	f.offset, f.listed = offset, nil
	return offset, nil
}

func (f *File) resolve(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
		return offset, nil
	case io.SeekCurrent:
		return f.offset + offset, nil
	case io.SeekEnd:
		err := f.descriptor.Refresh(f.ctx)
		return int64(f.Attr().Size) + offset, err
	case unix.SEEK_DATA:
		return f.SeekData(f.ctx, offset)
	case unix.SEEK_HOLE:
		return f.SeekHole(f.ctx, offset)
	}
	return 0, rpc.Errorf(rpc.Code_INVALID, "%d is not a whence", whence)
}

// Truncate changes the file's size, and commits.
func (f *File) Truncate(size int64) error {
	return f.pathError("truncate", f.TruncateContext(f.ctx, size))
}

// ReadDir returns the next entries of a directory, in name order: up to count of
// them and io.EOF at the end or, if count is not positive, all the rest.
func (f *File) ReadDir(count int) (entries []fs.DirEntry, err error) {
	f.cursor.Lock()
	defer f.cursor.Unlock()
	if err := f.descriptor.CheckOpen(); err != nil {
		return nil, f.pathError("readdir", err)
	}
	for more := true; more && (count <= 0 || len(entries) < count); {
		limit := min(max(count-len(entries), 0), math.MaxInt32)
		page, err := f.client.ByRef().List(f.ctx, f.descriptor.Ref(), string(f.listed), limit)
		if err != nil {
			return entries, f.pathError("readdir", err)
		}
		for _, entry := range page.Entries {
			entries = append(entries, fs.FileInfoToDirEntry(NewFileInfo(string(entry.Name), entry.Attr)))
			f.listed = entry.Name
		}
		more = page.More
		if more {
			f.listed = page.Next // a page of a snapshot may end past its last entry
		}
	}
	if count > 0 && len(entries) == 0 {
		return nil, io.EOF
	}
	return entries, nil
}
