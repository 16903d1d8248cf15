package hadooptoken

import (
	"encoding/hex"
	"strings"
	"testing"

	"dfs/rpc"
)

func TestNumbersAreWrittenAsHadoopReadsThem(t *testing.T) {
	for n, want := range map[uint64]string{0: "00", 127: "7f", 128: "8f80", 255: "8fff", 256: "8e0100", 1 << 40: "8a010000000000"} {
		if got := hex.EncodeToString(appendNumber(nil, n)); got != want {
			t.Errorf("%d is %s, want %s", n, got, want)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	f.Add("FWN6LJZAV2BYVAZLGBEDTVO5NX", "host:9870", false)
	f.Add("AAAAAA", strings.Repeat("long", 100), true)
	f.Fuzz(func(t *testing.T, text, service string, secure bool) {
		if got := Unwrap(text); len(text) < len(kind)*4/3+5 && got != text {
			t.Fatalf("%q is too short to be wrapped, and became %q", text, got)
		}
		if len(text)+len(service) > 60_000 {
			return
		}
		token := &rpc.Token{Text: text, Credential: &rpc.Credential{Name: service, Expires: 1 << 60}}
		if got := Unwrap(Wrap(token, Service{service, secure})); got != text {
			t.Fatalf("%q came back as %q", text, got)
		}
	})
}
