package openfile

import (
	"context"

	"dfs/client/internal/memory"
)

// Loan is the memory behind the slices that View returns.
type Loan struct {
	pages   []*page
	buffers []*memory.Buffer
}

// View returns up to length bytes at an offset, without a copy if they were read ahead.
// The slices are valid until the loan is released.
func (d *Descriptor) View(ctx context.Context, offset int64, length int) (slices [][]byte, loan Loan, err error) {
	length, err = d.beginRead(ctx, offset, length, 1)
	if err != nil {
		return nil, Loan{}, asError(err)
	}
	n := d.inode
	d.noteRead(uint64(offset), length)
	var spare []byte
	for at, end := uint64(offset), uint64(offset)+uint64(length); at < end; {
		data, page := d.readAhead.borrow(ctx, at, int(end-at))
		if page != nil {
			loan.pages = append(loan.pages, page)
		} else {
			if len(spare) == 0 {
				buffer := n.table.memory.Now(int(min(end-at, memory.MaxBuffer)))
				loan.buffers, spare = append(loan.buffers, buffer), buffer.Bytes
			}
			got, err := n.read(ctx, spare[:min(uint64(len(spare)), end-at)], at, n.currentAt)
			if err != nil {
				loan.Release()
				return nil, Loan{}, asError(err)
			}
			if got == 0 {
				break
			}
			data, spare = spare[:got], spare[got:]
		}
		slices = appendJoined(slices, data)
		at += uint64(len(data))
	}
	if lost := d.endRead(); lost != nil {
		loan.Release()
		return nil, Loan{}, lost
	}
	return slices, loan, nil
}

// appendJoined extends the last slice if data follows it in memory, and otherwise adds a slice.
// So a file of many small extents does not make more slices than one writev takes.
func appendJoined(slices [][]byte, data []byte) [][]byte {
	if n := len(slices); n > 0 {
		if last := slices[n-1]; cap(last) > len(last) && &last[:len(last)+1][len(last)] == &data[0] {
			slices[n-1] = last[:len(last)+len(data)]
			return slices
		}
	}
	return append(slices, data)
}

// Release gives the memory back.
func (l *Loan) Release() {
	for _, page := range l.pages {
		page.release()
	}
	for _, buffer := range l.buffers {
		buffer.Free()
	}
	*l = Loan{}
}
