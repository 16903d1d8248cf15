package rpc

import (
	"bytes"
	"math/bits"
	"testing"
	"time"
)

func FuzzOnlyTheSignedTokenPasses(f *testing.F) {
	secret, now := Secret("secret"), time.Unix(1_800_000_000, 0)
	permit := Permit{Block: 7, Start: 10, End: 1 << 31, Write: true}
	signed := secret.Sign(permit, now)
	f.Add(signed)
	f.Add(signed[:permitLength])
	f.Add(Secret("other").Sign(permit, now))
	for i := range signed {
		altered := bytes.Clone(signed)
		altered[i] ^= 1
		f.Add(altered)
	}
	f.Fuzz(func(t *testing.T, token []byte) {
		got, err := secret.Verify(token, now.Add(TokenLifetime))
		if genuine := bytes.Equal(token, signed); genuine && got != permit || !genuine && CodeOf(err) != Code_BAD_TOKEN {
			t.Fatalf("got %+v, %v", got, err)
		}
		if _, err := secret.Verify(token, now.Add(TokenLifetime+time.Second)); CodeOf(err) != Code_BAD_TOKEN {
			t.Fatalf("after its expiry: %v", err)
		}
	})
}

func TestNoTokenPassesWithoutASecret(t *testing.T) {
	if _, err := Secret(nil).Verify(Secret(nil).Sign(Permit{}, time.Now()), time.Now()); CodeOf(err) != Code_UNAVAILABLE {
		t.Fatal(err)
	}
}

func FuzzCovers(f *testing.F) {
	f.Add(uint32(1), uint32(9), uint64(1), uint64(8))
	f.Add(uint32(1), uint32(9), uint64(5), uint64(1<<64-1))
	f.Fuzz(func(t *testing.T, start, end uint32, offset, length uint64) {
		permit := Permit{Block: 1, Start: uint64(start), End: uint64(end)}
		last, carry := bits.Add64(offset, length, 0)
		if permit.Covers(1, offset, length) != (carry == 0 && offset >= permit.Start && last <= permit.End) || permit.Covers(2, offset, length) {
			t.Fatalf("%+v is wrong about %d bytes at %d", permit, length, offset)
		}
	})
}
