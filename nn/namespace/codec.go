package namespace

import (
	"encoding/binary"
	"math/bits"
)

// codec writes or reads a record, field by field. One method of each record does
// both, so the two cannot disagree. Writing never stores to the record.
type codec struct {
	data    []byte // what has been written, or is left to read
	reading bool
	failed  bool // the data ended early; every further field reads as zero
}

// record is a value of a table.
type record interface{ code(*codec) }

func reader(data []byte) codec { return codec{data: data, reading: true} }

// take consumes n bytes, or fails.
func (c *codec) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.data, c.failed = nil, true
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

// number codes an unsigned varint.
func number[T ~uint8 | ~uint32 | ~uint64](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
		return
	}
	if len(c.data) > 0 && c.data[0] < 0x80 { // most are one byte
		*v, c.data = T(c.data[0]), c.data[1:]
		return
	}
	value, n := binary.Uvarint(c.data)
	if n <= 0 {
		c.data, c.failed, n = nil, true, 0
	}
	*v, c.data = T(value), c.data[n:]
}

// fixed32 codes four little-endian bytes.
func (c *codec) fixed32(v *uint32) {
	if !c.reading {
		c.data = binary.LittleEndian.AppendUint32(c.data, *v)
	} else if taken := c.take(4); taken != nil {
		*v = binary.LittleEndian.Uint32(taken)
	}
}

// fixed64 codes eight little-endian bytes.
func (c *codec) fixed64(v *uint64) {
	if !c.reading {
		c.data = binary.LittleEndian.AppendUint64(c.data, *v)
	} else if taken := c.take(8); taken != nil {
		*v = binary.LittleEndian.Uint64(taken)
	}
}

// time codes a time as a fixed64.
func (c *codec) time(v *int64) {
	bits := uint64(*v)
	c.fixed64(&bits)
	if c.reading {
		*v = int64(bits)
	}
}

// delta codes v's distance from base, as a zigzag varint.
func (c *codec) delta(v *int64, base int64) {
	distance := *v - base
	zigzag := uint64(distance<<1 ^ distance>>63)
	number(c, &zigzag)
	if c.reading {
		*v = base + (int64(zigzag>>1) ^ -int64(zigzag&1))
	}
}

// text codes a length and that many bytes.
func (c *codec) text(v *string) {
	length := uint64(len(*v))
	number(c, &length)
	if c.reading {
		*v = string(c.take(length))
	} else {
		c.data = append(c.data, *v...)
	}
}

// flags codes booleans as one number, with the first in the lowest bit.
func (c *codec) flags(flags ...*bool) {
	var bits uint64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	number(c, &bits)
	if c.reading {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
	}
}

// list codes the length of a slice. The caller then codes each element.
func list[T any](c *codec, elements *[]T) {
	length := uint64(len(*elements))
	number(c, &length)
	if !c.reading {
		return
	}
	if length > uint64(len(c.data)) {
		c.data, c.failed, length = nil, true, 0
	}
	*elements = make([]T, length)
}

// scalar is a record that is one number.
type scalar uint64

func (s *scalar) code(c *codec) { number(c, s) }

// key is a table's key under construction. Keys sort as their parts do.
type key []byte

func newKey() key { return make(key, 0, 48) }

// idKey starts a key with an id.
func idKey(id uint64) key { return newKey().id(id) }

// id adds a number as a count of bytes, then that many big-endian bytes. Every
// number in a key has this form unless the table says u64.
func (k key) id(id uint64) key {
	length := (bits.Len64(id) + 7) / 8
	return append(k, byte(length)).u64(id << (64 - 8*length))[:len(k)+1+length]
}

func (k key) u64(n uint64) key  { return binary.BigEndian.AppendUint64(k, n) }
func (k key) text(s string) key { return append(k, s...) }

// time adds a time as a u64 with its sign bit flipped.
func (k key) time(time int64) key { return k.u64(uint64(time) ^ 1<<63) }

// cutID undoes id at the start of a key.
func (k key) cutID() (id uint64, rest key) {
	end := 1 + int(k[0])
	for _, b := range k[1:end] {
		id = id<<8 | uint64(b)
	}
	return id, k[end:]
}

func (k key) cutU64() (n uint64, rest key) { return binary.BigEndian.Uint64(k), k[8:] }

func (k key) cutTime() (time int64, rest key) {
	bits, rest := k.cutU64()
	return int64(bits ^ 1<<63), rest
}
