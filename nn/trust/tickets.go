package trust

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/nn/leader"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// A ticket is an encrypted description of one upload or download. A web server puts it in a link,
// and the web server that the link leads to redeems it. Tickets are not logged.

// ticketLifetime is how long a transfer may wait to begin.
const ticketLifetime = 10 * time.Minute

var errBadTicket = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "this link has expired: go back to the file's page, and try again")

// ticketCipher returns the cipher of tickets, and the time. Only a node's web server may use them.
func (s Service) ticketCipher(ctx context.Context) (aead cipher.AEAD, now time.Time, err error) {
	if peer := transport.Peer(ctx); !peer.Has(rpc.RoleNamenode) {
		if err := peer.Require(rpc.RoleDatanode); err != nil {
			return nil, now, err
		}
	}
	_, l := s.gate()
	if l == nil {
		return nil, now, leader.ErrNotLeader
	}
	key, err := hkdf.Key(sha256.New, l.State.Secret(), nil, "tickets", 32)
	if err != nil {
		return nil, now, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, now, err
	}
	aead, err = cipher.NewGCMWithRandomNonce(block)
	return aead, l.Now(), err
}

// IssueTicket encrypts a transfer.
func (s Service) IssueTicket(ctx context.Context, transfer *rpc.Transfer) (*rpc.Ticket, error) {
	sealer, now, err := s.ticketCipher(ctx)
	if err != nil {
		return nil, err
	}
	transfer.Expires = now.Add(ticketLifetime).UnixNano()
	plain, err := proto.Marshal(transfer)
	return &rpc.Ticket{Text: base64.RawURLEncoding.EncodeToString(sealer.Seal(nil, nil, plain, nil))}, err
}

// RedeemTicket decrypts a ticket that has not expired.
func (s Service) RedeemTicket(ctx context.Context, ticket *rpc.Ticket) (*rpc.Transfer, error) {
	opener, now, err := s.ticketCipher(ctx)
	if err != nil {
		return nil, err
	}
	sealed, err := base64.RawURLEncoding.DecodeString(ticket.Text)
	if err != nil {
		return nil, errBadTicket
	}
	plain, err := opener.Open(nil, nil, sealed, nil)
	transfer := new(rpc.Transfer)
	if err != nil || proto.Unmarshal(plain, transfer) != nil {
		return nil, errBadTicket
	}
	// A ticket from the future was issued before a clock was set back.
	if left := time.Unix(0, transfer.Expires).Sub(now); left <= 0 || left > 2*ticketLifetime {
		return nil, errBadTicket
	}
	return transfer, nil
}
