// Package xattrtext writes the values of extended attributes as getfattr and Hadoop
// do: "text", 0xHEX or 0sBASE64.
package xattrtext

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
)

// Encoder returns the encoding named text, hex or base64, in any case, or else nil.
func Encoder(name string) func(value []byte) string {
	switch strings.ToLower(name) {
	case "text":
		return func(value []byte) string { return `"` + string(value) + `"` }
	case "hex":
		return func(value []byte) string { return "0x" + hex.EncodeToString(value) }
	case "base64":
		return func(value []byte) string { return "0s" + base64.StdEncoding.EncodeToString(value) }
	}
	return nil
}

// Decode reads a value in any of the encodings. Other text stands for itself.
func Decode(text string) ([]byte, error) {
	switch start := strings.ToLower(text[:min(len(text), 2)]); {
	case len(text) >= 2 && text[0] == '"' && strings.HasSuffix(text, `"`):
		return []byte(text[1 : len(text)-1]), nil
	case start == "0x":
		return hex.DecodeString(text[2:])
	case start == "0s":
		return base64.RawStdEncoding.DecodeString(strings.TrimRight(text[2:], "="))
	}
	return []byte(text), nil
}
