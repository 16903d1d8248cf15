package shell

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/klauspost/compress/zstd"

	"dfs/client"
)

// The commands that print what files hold.

// previewBytes is how much -head and -tail print.
const previewBytes = 1024

// reading returns a function that opens an item, and passes the open file to read.
func (c *invocation) reading(read func(item, *client.File) error) itemFunc {
	return func(it item) error {
		file, err := c.openFile(it)
		if err != nil {
			return err
		}
		defer file.Close()
		return read(it, file)
	}
}

// output writes a file's bytes to standard output. Its error does not name the file.
type output struct{ *invocation }

func (o output) Write(p []byte) (int, error) {
	n, err := o.out.Write(p)
	if err != nil {
		err = hadoopError("Unable to write to output stream.")
	}
	return n, err
}

func (c *invocation) cat() error {
	return c.each(c.args, func(it item) error { return writeContents(output{c}, it) })
}

func (c *invocation) text() error {
	return c.each(c.args, c.reading(func(it item, file *client.File) error {
		plain, err := decode(it.name(), bufio.NewReaderSize(file, 64<<10))
		if err != nil {
			return err
		}
		defer plain.Close()
		_, err = io.Copy(output{c}, plain)
		return err
	}))
}

// maxWindow bounds the memory that a zstd frame can ask for, as the zstd program does.
const maxWindow = 128 << 20

// decode picks a format by a file's first bytes, or else by its name.
func decode(name string, in *bufio.Reader) (io.ReadCloser, error) {
	start, err := in.Peek(10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	begins := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	extension := path.Ext(name)
	switch {
	case len(start) < 2:
	case begins("\x1f\x8b") || extension == ".gz":
		return gzip.NewReader(in)
	case begins("\x28\xb5\x2f\xfd") || extension == ".zst":
		decoder, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case begins("BZh") && bytes.HasSuffix(start, []byte("1AY&SY")) || extension == ".bz2":
		return io.NopCloser(bzip2.NewReader(in)), nil
	case extension == ".deflate":
		return zlib.NewReader(in)
	case begins("SEQ\x06") || begins("Obj\x01") || extension == ".snappy" || extension == ".lz4":
		return nil, errors.New("only Hadoop decodes sequence files, Avro, Snappy and LZ4: run hadoop fs -text on webhdfs://")
	}
	return io.NopCloser(in), nil
}

var oneFile = lookup{follow: true, literal: true}

func (c *invocation) head() error {
	return c.visitAll(c.expandAll(c.args, oneFile), existing(c.reading(func(_ item, file *client.File) error {
		_, err := io.Copy(output{c}, io.LimitReader(file, previewBytes))
		return err
	})))
}

func (c *invocation) tail() error {
	milliseconds, err := number(cmp.Or(c.flags["s"], "0"), 32)
	if err != nil {
		return err
	}
	delay := cmp.Or(time.Duration(max(milliseconds, 0))*time.Millisecond, time.Second)
	offset := int64(-1)
	printRest := existing(c.reading(func(_ item, file *client.File) error {
		size := int64(file.Attr().Size)
		if offset < 0 {
			offset = max(size-previewBytes, 0)
		}
		offset = min(offset, size)
		n, err := io.Copy(output{c}, io.NewSectionReader(file, offset, size-offset))
		offset += n
		return err
	}))
	for { // look the name up each time, to follow a file that replaces this one
		it, err := c.expandOne(c.args[0], oneFile)
		if err == nil {
			err = it.wrapError(printRest(it))
		}
		if err != nil || !c.flags.has("f") {
			return err
		}
		if err := c.pause(delay); err != nil {
			return err
		}
	}
}

// emptyChecksum is what HDFS says of an empty file in any mode, so lists from both can be compared.
const emptyChecksum = "MD5-of-0MD5-of-0CRC32\t00000000000000000000000070bc8f4b72a86921468bf8e8441dce51"

func (c *invocation) checksum() error {
	return c.each(c.args, func(it item) error {
		if err := it.mustNotBeDir(); err != nil {
			return err
		}
		sum, err := c.dfs.Checksum(c.ctx, it.path)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("COMPOSITE-CRC32C\t%08x", sum)
		if it.attr.Size == 0 {
			text = emptyChecksum
		}
		if c.flags.has("v") {
			text += fmt.Sprintf("\tBlockSize=%d", it.attr.BlockSize)
		}
		c.printLine("%s\t%s", it.shown, text)
		return nil
	})
}
