package nn

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// ticketLifetime is how long a transfer may wait to begin.
const ticketLifetime = 10 * time.Minute

var errBadTicket = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "this link has expired: go back to the file's page, and try again")

// ticketCipher returns the cipher of tickets to a web server that stands beside a node.
func (s trustService) ticketCipher(ctx context.Context) (cipher.AEAD, error) {
	if peer := transport.Peer(ctx); !peer.Has(rpc.RoleNamenode) {
		if err := peer.Require(rpc.RoleDatanode); err != nil {
			return nil, err
		}
	}
	if s.leading() == nil {
		return nil, errNotLeader
	}
	key, err := hkdf.Key(sha256.New, s.state.secret(), nil, "tickets", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (s trustService) IssueTicket(ctx context.Context, transfer *rpc.Transfer) (*rpc.Ticket, error) {
	sealer, err := s.ticketCipher(ctx)
	if err != nil {
		return nil, err
	}
	transfer.Expires = s.clock.Now().Add(ticketLifetime).UnixNano()
	plain, err := proto.Marshal(transfer)
	return &rpc.Ticket{Text: base64.RawURLEncoding.EncodeToString(sealer.Seal(nil, nil, plain, nil))}, err
}

func (s trustService) RedeemTicket(ctx context.Context, ticket *rpc.Ticket) (*rpc.Transfer, error) {
	opener, err := s.ticketCipher(ctx)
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
	// One from the future was issued before a clock was set back.
	if left := time.Unix(0, transfer.Expires).Sub(s.clock.Now()); left <= 0 || left > 2*ticketLifetime {
		return nil, errBadTicket
	}
	return transfer, nil
}
