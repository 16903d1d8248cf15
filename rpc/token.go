package rpc

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"
	"sync"
	"time"
)

// TokenLifetime is how long a block token works, by the clock that the leader sends to
// the datanodes. A client that gets BAD_TOKEN asks the namenode again.
const TokenLifetime = 15 * time.Minute

// ErrTokenDate refuses a genuine token that has expired, or is from the future.
var ErrTokenDate error = Errorf(Code_BAD_TOKEN, "the block token has expired: if this goes on, check the clocks with dfs status")

// Permit is what a block token allows: reading a range of a block and, if Write
// is set, appending within it.
type Permit struct {
	Block      uint64
	Start, End uint64
	Write      bool
	// Exact limits the reads of a shard to the range too. Otherwise a reader may have every shard, to decode from.
	Exact bool
	// Coding and BlockLength, if they are set, let a datanode decode the range for the reader.
	Coding      *Coding
	BlockLength uint64
}

// A token is the block (8 bytes), the start and the end (4 each), the expiry in
// seconds (8), its kind (1), and the first 16 bytes of the HMAC-SHA256 of all before them. With
// a coding, the kind is followed by its data and parity (1 each) and the block's length (4).
const (
	permitLength    = 25
	codingLength    = 6
	signatureLength = 16

	kindWrite, kindExact = 1, 2 // any other read has 0
)

// Secret signs block tokens. Namenodes and datanodes share it.
type Secret []byte

// Sign returns a token for the permit.
func (s Secret) Sign(permit Permit, now time.Time) []byte {
	token := make([]byte, permitLength, permitLength+codingLength+signatureLength)
	binary.LittleEndian.PutUint64(token, permit.Block)
	binary.LittleEndian.PutUint32(token[8:], uint32(permit.Start))
	binary.LittleEndian.PutUint32(token[12:], uint32(permit.End))
	binary.LittleEndian.PutUint64(token[16:], uint64(now.Add(TokenLifetime).Unix()))
	if permit.Write {
		token[24] = kindWrite
	} else if permit.Exact {
		token[24] = kindExact
	}
	if coding := permit.Coding; coding != nil {
		token = binary.LittleEndian.AppendUint32(append(token, byte(coding.Data), byte(coding.Parity)), uint32(permit.BlockLength))
	}
	return append(token, s.signature(token)...)
}

// Verify returns what a token allows.
func (s Secret) Verify(token []byte, now time.Time) (Permit, error) {
	if len(s) == 0 {
		return Permit{}, Errorf(Code_UNAVAILABLE, "the datanode has not yet heard from a namenode")
	}
	signed := len(token) - signatureLength
	if signed != permitLength && !AllowsDecoding(token) || !hmac.Equal(token[signed:], s.signature(token[:signed])) {
		return Permit{}, Errorf(Code_BAD_TOKEN, "the block token was not signed by this cluster")
	}
	if expiryOf(token) < now.Unix() {
		return Permit{}, ErrTokenDate
	}
	permit := Permit{
		Block: binary.LittleEndian.Uint64(token),
		Start: uint64(binary.LittleEndian.Uint32(token[8:])),
		End:   uint64(binary.LittleEndian.Uint32(token[12:])),
		Write: token[24] == kindWrite,
		Exact: token[24] == kindExact,
	}
	if AllowsDecoding(token) {
		permit.Coding = &Coding{Data: uint32(token[permitLength]), Parity: uint32(token[permitLength+1])}
		permit.BlockLength = uint64(binary.LittleEndian.Uint32(token[permitLength+2:]))
	}
	return permit, nil
}

// AllowsDecoding says whether a token has a coding. Its holder cannot decode, but a datanode does so for it.
func AllowsDecoding(token []byte) bool {
	return len(token) == permitLength+codingLength+signatureLength
}

// VerifyStrictly is Verify for one who knows the signer's time. It also refuses a token
// from the future, or those signed before that clock was set back would work for too long.
func (s Secret) VerifyStrictly(token []byte, now time.Time) (Permit, error) {
	permit, err := s.Verify(token, now)
	if err == nil && expiryOf(token) > now.Add(2*TokenLifetime).Unix() {
		return Permit{}, ErrTokenDate
	}
	return permit, err
}

func expiryOf(token []byte) int64 { return int64(binary.LittleEndian.Uint64(token[16:])) }

// keyedHash is an HMAC that is ready for use. Keying one takes longer than signing.
type keyedHash struct {
	secret Secret
	hash.Hash
}

var keyedHashes sync.Pool

func (s Secret) signature(permit []byte) []byte {
	mac, _ := keyedHashes.Get().(*keyedHash)
	if mac == nil || !hmac.Equal(mac.secret, s) {
		mac = &keyedHash{slices.Clone(s), hmac.New(sha256.New, s)}
	}
	defer keyedHashes.Put(mac)
	mac.Reset()
	mac.Write(permit)
	return mac.Sum(nil)[:signatureLength]
}

// Covers says whether the permit includes the given bytes of a block.
func (p Permit) Covers(block, offset, length uint64) bool {
	return block == p.Block && offset >= p.Start && offset <= p.End && length <= p.End-offset
}
