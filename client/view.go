package client

import (
	"context"
	"io"

	"dfs/client/internal/openfile"
)

// View is a range of a file, lent without a copy.
type View struct {
	Slices [][]byte // must not be changed

	loan openfile.Loan
}

// View lends up to length bytes at an offset. It holds fewer only at the end of
// the file, and none past it.
func (f *File) View(ctx context.Context, offset int64, length int) (*View, error) {
	slices, loan, err := f.descriptor.View(ctx, offset, length)
	if err != nil {
		return nil, err
	}
	return &View{Slices: slices, loan: loan}, nil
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
		total += int64(n)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// Release gives the bytes back.
func (v *View) Release() {
	v.loan.Release()
	v.Slices = nil
}
