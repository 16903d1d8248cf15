package store

// An image has the same bytes in a folder, on the wire and as a backup. All
// integers are little-endian. It starts with
//
//	"dfsimage", u32 version, u32 CRC32C of those 12 bytes
//
// and goes on in chunks of up to 1 MiB:
//
//	u32 length, with the top bit set in the last chunk
//	the data
//	u32 CRC32C of the image so far, leaving out the CRCs
//
// The first chunk is u64 index, u64 term and an rpc.Membership. The rest are the
// machine's state, which is never handed a byte that has not been checked.

import (
	"errors"
	"io"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/crc"
)

const (
	imageMagic = "dfsimage"
	chunkSize  = 1 << 20
	lastChunk  = 1 << 31
)

// Header says which entry an image ends with, and who the members were then.
type Header struct {
	Index, Term uint64
	Members     []*rpc.Member
}

// WriteImage writes an image of a machine's state.
func WriteImage(w io.Writer, header Header, state io.WriterTo) error {
	start := le.AppendUint32([]byte(imageMagic), version)
	chunks := &chunkWriter{w: w, sum: crc.Sum(start), chunk: make([]byte, 4, 256)}
	if _, err := w.Write(le.AppendUint32(start, chunks.sum)); err != nil {
		return err
	}
	first := le.AppendUint64(le.AppendUint64(chunks.chunk, header.Index), header.Term)
	first, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(first, &rpc.Membership{Members: header.Members})
	if err != nil {
		return err
	}
	chunks.chunk = first
	if err := chunks.flush(0); err != nil {
		return err
	}
	if _, err := state.WriteTo(chunks); err != nil {
		return err
	}
	return chunks.flush(lastChunk)
}

// CheckImage reads an image to its end, and says what is wrong with it.
func CheckImage(r io.Reader) error {
	_, err := copyImage(io.Discard, r)
	return err
}

type chunkWriter struct {
	w     io.Writer
	sum   uint32
	chunk []byte // room for the length, and the data so far
}

func (c *chunkWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		// A full chunk waits for more data, so that the last one is never empty: a
		// reader that has all the data has then checked all the image.
		if len(c.chunk) == 4+chunkSize {
			if err := c.flush(0); err != nil {
				return written, err
			}
		}
		n := min(len(data)-written, 4+chunkSize-len(c.chunk))
		c.chunk = append(c.chunk, data[written:written+n]...)
		written += n
	}
	return written, nil
}

func (c *chunkWriter) flush(flag uint32) error {
	le.PutUint32(c.chunk, uint32(len(c.chunk)-4)|flag)
	c.sum = crc.Update(c.sum, c.chunk)
	c.chunk = le.AppendUint32(c.chunk, c.sum)
	_, err := c.w.Write(c.chunk)
	c.chunk = c.chunk[:4]
	return err
}

// imageReader reads the machine's state out of an image.
type imageReader struct {
	r      io.Reader
	sum    uint32
	buffer []byte
	unread []byte
	err    error // io.EOF after the last chunk
}

func readImage(r io.Reader) (Header, *imageReader, error) {
	image := &imageReader{r: r}
	start, err := image.fill(16)
	if err != nil {
		return Header{}, nil, err
	}
	image.sum = crc.Sum(start[:12])
	if string(start[:8]) != imageMagic || image.sum != le.Uint32(start[12:]) {
		return Header{}, nil, damaged("it does not start as an image does")
	}
	if found := le.Uint32(start[8:]); found != version {
		return Header{}, nil, tooNew("the image", found)
	}
	first, err := image.nextChunk()
	if err != nil && !errors.Is(err, io.EOF) {
		return Header{}, nil, err
	}
	var membership rpc.Membership
	if err != nil || len(first) < 16 || proto.Unmarshal(first[16:], &membership) != nil {
		return Header{}, nil, damaged("the image's header is malformed")
	}
	return Header{Index: le.Uint64(first), Term: le.Uint64(first[8:]), Members: membership.Members}, image, nil
}

func (i *imageReader) Read(data []byte) (int, error) {
	for len(i.unread) == 0 {
		if i.err != nil {
			return 0, i.err
		}
		i.unread, i.err = i.nextChunk()
	}
	n := copy(data, i.unread)
	i.unread = i.unread[n:]
	return n, nil
}

// nextChunk returns a chunk's data, with io.EOF if it is the last.
func (i *imageReader) nextChunk() ([]byte, error) {
	start, err := i.fill(4)
	if err != nil {
		return nil, err
	}
	word := le.Uint32(start)
	length := int(word &^ lastChunk)
	if length > chunkSize {
		return nil, damaged("a chunk of the image has an impossible length")
	}
	i.sum = crc.Update(i.sum, start)
	chunk, err := i.fill(length + 4)
	if err != nil {
		return nil, err
	}
	i.sum = crc.Update(i.sum, chunk[:length])
	if i.sum != le.Uint32(chunk[length:]) {
		return nil, damaged("a checksum of the image does not hold")
	}
	if word&lastChunk != 0 {
		err = io.EOF
	}
	return chunk[:length], err
}

func (i *imageReader) fill(length int) ([]byte, error) {
	if cap(i.buffer) < length {
		i.buffer = make([]byte, length)
	}
	_, err := io.ReadFull(i.r, i.buffer[:length])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = damaged("the image is cut short")
	}
	return i.buffer[:length], err
}

// copyImage copies an image, and checks it on the way.
func copyImage(w io.Writer, r io.Reader) (Header, error) {
	header, state, err := readImage(io.TeeReader(r, w))
	if err == nil {
		_, err = io.Copy(io.Discard, state)
	}
	return header, err
}
