// Package hadooptoken encodes a bearer token as one of Hadoop's delegation tokens.
// Hadoop's client then sends it with every request, even without Kerberos.
//
// Such a token is four strings of bytes, each after its length: an identifier,
// a password, a kind and a service. The password is our token's text. The identifier
// only lets Hadoop's tools show the user and the expiry, and is never trusted.
package hadooptoken

import (
	"encoding/base64"
	"math/bits"
	"strings"
	"time"

	"dfs/rpc"
)

const kind = "WEBHDFS delegation"

// Service is a file system for which Hadoop's client will pick a token.
type Service struct {
	// Name is the address and port in its URI or, for a nameservice, "ha-webhdfs:NAME".
	Name string
	// Secure is for swebhdfs://.
	Secure bool
}

func (s Service) kind() string {
	if s.Secure {
		return "S" + kind
	}
	return kind
}

// appendNumber writes a number that is not negative as Hadoop's WritableUtils.writeVLong does.
func appendNumber(out []byte, n uint64) []byte {
	if n < 0x80 {
		return append(out, byte(n))
	}
	size := (bits.Len64(n) + 7) / 8
	out = append(out, byte(0x90-size))
	for i := size - 1; i >= 0; i-- {
		out = append(out, byte(n>>(8*i)))
	}
	return out
}

func appendField(out []byte, field string) []byte {
	return append(appendNumber(out, uint64(len(field))), field...)
}

// cutField undoes appendField, for a field of less than 64 KiB.
func cutField(in []byte) (field string, rest []byte, ok bool) {
	var length int
	switch {
	case len(in) >= 1 && in[0] < 0x80:
		length, in = int(in[0]), in[1:]
	case len(in) >= 2 && in[0] == 0x8f:
		length, in = int(in[1]), in[2:]
	case len(in) >= 3 && in[0] == 0x8e:
		length, in = int(in[1])<<8|int(in[2]), in[3:]
	default:
		return "", nil, false
	}
	if length > len(in) {
		return "", nil, false
	}
	return string(in[:length]), in[length:], true
}

func identifier(credential *rpc.Credential) string {
	out := appendField([]byte{0}, credential.Name) // after the version
	out = append(out, 0, 0)                        // no renewer, and no real user behind the owner
	for _, moment := range []int64{credential.Issued, credential.Expires} {
		out = appendNumber(out, uint64(moment/int64(time.Millisecond)))
	}
	return string(append(out, 0, 0)) // no sequence number, and no master key
}

func appendToken(out []byte, token *rpc.Token, service Service) []byte {
	for _, field := range []string{identifier(token.Credential), token.Text, service.kind(), service.Name} {
		out = appendField(out, field)
	}
	return out
}

// Wrap returns a token as Hadoop writes it in a URL.
func Wrap(token *rpc.Token, service Service) string {
	return base64.RawURLEncoding.EncodeToString(appendToken(nil, token, service))
}

// Unwrap returns the text of a token that Wrap made. Anything else comes back as it is.
func Unwrap(wrapped string) string {
	rest, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(wrapped, "="))
	var fields [4]string
	ok := err == nil
	for i := 0; ok && i < len(fields); i++ {
		fields[i], rest, ok = cutField(rest)
	}
	if !ok || len(rest) > 0 || strings.TrimPrefix(fields[2], "S") != kind {
		return wrapped
	}
	return fields[1]
}

// File returns what $HADOOP_TOKEN_FILE_LOCATION names: version 0 of Hadoop's
// token storage, with the token once for each service.
func File(token *rpc.Token, services []Service) []byte {
	out := appendNumber([]byte("HDTS\x00"), uint64(len(services)))
	for _, service := range services {
		alias := service.kind() + " " + service.Name // Hadoop keeps one token for each
		out = appendToken(appendField(out, alias), token, service)
	}
	return append(out, 0) // no secret keys
}
