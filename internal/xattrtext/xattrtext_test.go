package xattrtext

import "testing"

func FuzzValuesComeBack(f *testing.F) {
	for _, seed := range []string{"", `"`, `""`, "0x", "0XfF", "0sAP8=", "plain"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Decode(text)
		for _, name := range []string{"text", "HEX", "base64"} {
			if got, err := Decode(Encoder(name)([]byte(text))); err != nil || string(got) != text {
				t.Fatalf("%s: %q came back as %q, %v", name, text, got, err)
			}
		}
	})
}
