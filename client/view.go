package client

import (
	"context"
	"io"

	"dfs/client/internal/memory"
)

// View is a range of a file, lent without a copy.
type View struct {
	Slices [][]byte // must not be changed

	pages   []*page
	buffers []*memory.Buffer
}

// View lends up to length bytes at an offset. It holds fewer only at the end of
// the file, and none past it.
func (f *File) View(ctx context.Context, offset int64, length int) (*View, error) {
	length, err := f.beginRead(ctx, offset, length, 1)
	if err != nil {
		return nil, asError(err)
	}
	view, n := new(View), f.inode
	f.readAhead(uint64(offset), length)
	var spare []byte
	for at, end := uint64(offset), uint64(offset)+uint64(length); at < end; {
		data, page := f.borrow(ctx, at, int(end-at))
		if page != nil {
			view.pages = append(view.pages, page)
		} else {
			if len(spare) == 0 {
				buffer := n.client.files.memory.Now(int(min(end-at, memory.MaxBuffer)))
				view.buffers, spare = append(view.buffers, buffer), buffer.Bytes
			}
			got, err := n.read(ctx, spare[:min(uint64(len(spare)), end-at)], at, n.currentAt)
			if err != nil {
				view.Release()
				return nil, asError(err)
			}
			if got == 0 {
				break
			}
			data, spare = spare[:got], spare[got:]
		}
		view.add(data)
		at += uint64(len(data))
	}
	if lost := f.unlessLockLost(nil); lost != nil { // the bytes may be those of the lock's next holder
		view.Release()
		return nil, lost
	}
	return view, nil
}

// add joins data to the last slice if it follows it in memory, so that a file of
// many small extents does not make more slices than one writev takes.
func (v *View) add(data []byte) {
	if n := len(v.Slices); n > 0 {
		if last := v.Slices[n-1]; cap(last) > len(last) && &last[:len(last)+1][len(last)] == &data[0] {
			v.Slices[n-1] = last[:len(last)+len(data)]
			return
		}
	}
	v.Slices = append(v.Slices, data)
}

// Len returns how many bytes the view holds.
func (v *View) Len() (length int) {
	for _, slice := range v.Slices {
		length += len(slice)
	}
	return length
}

// WriteTo writes the bytes to w.
func (v *View) WriteTo(w io.Writer) (total int64, err error) {
	for _, slice := range v.Slices {
		n, err := w.Write(slice)
		if total += int64(n); err != nil {
			return total, err
		}
	}
	return total, nil
}

// Release gives the bytes back.
func (v *View) Release() {
	for _, page := range v.pages {
		page.release()
	}
	for _, buffer := range v.buffers {
		buffer.Free()
	}
	*v = View{}
}
