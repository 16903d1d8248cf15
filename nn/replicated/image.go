package replicated

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"dfs/nn/namespace"
)

// An image holds the namespace. During an upgrade it goes on with
//
//	"dfsupgrd" | version u32 | when the upgrade started, i64 | the namespace of then
//
// with big-endian integers.
type upgradeHeader struct {
	Magic   [8]byte
	Version uint32
	Started int64
}

const upgradeVersion = 1

var upgradeMagic = [8]byte([]byte("dfsupgrd"))

// Image is the whole state at one moment. Nothing changes it.
type Image struct {
	state   *namespace.State
	upgrade *upgrade
}

// Image copies the state, in constant time.
func (w Writer) Image() Image { return Image{w.state.namespace.Clone(), w.state.upgrade} }

// Image copies the state, in constant time.
func (s *State) Image() (image Image) {
	s.Update(func(w Writer) { image = w.Image() })
	return image
}

// Replace makes the state that of an image. The image must not be used afterwards.
func (s *State) Replace(image Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.namespace, s.upgrade = image.state, image.upgrade
}

// WriteTo writes the image in the format above.
func (i Image) WriteTo(w io.Writer) (int64, error) {
	written, err := i.state.WriteTo(w)
	if err != nil || i.upgrade == nil {
		return written, err
	}
	header := upgradeHeader{upgradeMagic, upgradeVersion, i.upgrade.started}
	if err := binary.Write(w, binary.BigEndian, header); err != nil {
		return written, err
	}
	more, err := i.upgrade.before.WriteTo(w)
	return written + int64(binary.Size(header)) + more, err
}

// ReadImage reads what WriteTo wrote.
func ReadImage(r io.Reader) (read Image, err error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	if read.state, err = namespace.Read(buffered); err != nil {
		return read, err
	}
	var header upgradeHeader
	switch err := binary.Read(buffered, binary.BigEndian, &header); {
	case errors.Is(err, io.EOF):
		return read, nil
	case err != nil:
		return read, fmt.Errorf("reading what follows the namespace: %w", err)
	case header.Magic != upgradeMagic || header.Version != upgradeVersion:
		return read, errors.New("the image has a part that this program cannot read: run a newer dfs")
	}
	read.upgrade = &upgrade{started: header.Started}
	read.upgrade.before, err = namespace.Read(buffered)
	return read, err
}

// Hash returns a SHA-256 of the whole state. It fails only if ctx ends.
func (i Image) Hash(ctx context.Context) ([]byte, error) {
	sum := sha256.New()
	w := interruptible{ctx, sum}
	if err := i.state.WriteCanonical(w); err != nil {
		return nil, err
	}
	if i.upgrade != nil {
		sum.Write(binary.BigEndian.AppendUint64(upgradeMagic[:], uint64(i.upgrade.started)))
		if err := i.upgrade.before.WriteCanonical(w); err != nil {
			return nil, err
		}
	}
	return sum.Sum(nil), nil
}

// interruptible is a writer that fails once its context has ended.
type interruptible struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptible) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(data)
}
