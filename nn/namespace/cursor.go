package namespace

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"

	"dfs/rpc"
)

// cursor is where a request that takes several replies goes on. It may hold names that the
// caller may not see, so it travels encrypted. The IV is a MAC, because edits have no randomness.
type cursor struct {
	id, offset uint64
	names      []string
}

func (cu *cursor) code(c *codec) {
	number(c, &cu.id)
	number(c, &cu.offset)
	list(c, &cu.names)
	for i := range cu.names {
		c.text(&cu.names[i])
	}
}

func (e *env) cursorMAC(purpose string, data []byte) []byte {
	mac := hmac.New(sha256.New, []byte(e.secret))
	mac.Write([]byte("dfs cursor " + purpose))
	mac.Write(data)
	return mac.Sum(nil)[:aes.BlockSize]
}

// cryptCursor encrypts or decrypts.
func (e *env) cryptCursor(iv, data []byte) []byte {
	block, _ := aes.NewCipher(e.cursorMAC("key", nil)) // it fails only for a key of another length
	out := make([]byte, len(data))
	cipher.NewCTR(block, iv).XORKeyStream(out, data)
	return out
}

// replyMore tells the client to repeat its request from a cursor.
func (e *env) replyMore(next cursor) {
	data := e.encode(&next)
	iv := e.cursorMAC("iv", data)
	e.reply.More, e.reply.Value = true, append(iv, e.cryptCursor(iv, data)...)
}

// readCursor undoes replyMore. An empty resume gives the zero cursor.
func (e *env) readCursor(resume []byte) (from cursor, err *rpc.Error) {
	if len(resume) == 0 {
		return from, nil
	}
	if len(resume) > aes.BlockSize {
		iv := resume[:aes.BlockSize]
		if data := e.cryptCursor(iv, resume[aes.BlockSize:]); hmac.Equal(iv, e.cursorMAC("iv", data)) {
			e.decode(data, &from)
			return from, nil
		}
	}
	return from, rpc.Errorf(rpc.Code_INVALID, "resume is not the value of an earlier reply")
}
