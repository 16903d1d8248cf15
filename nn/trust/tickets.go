package trust

import (
	"cmp"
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

// ticketLifetime returns how long a transfer may wait to begin.
func ticketLifetime(transfer *rpc.Transfer) time.Duration {
	if transfer.Lasting {
		return 24 * time.Hour
	}
	return 10 * time.Minute
}

var errBadTicket = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "this link has expired: go back to the file's page, and try again")

// admitWebServer returns the leader to a node's web server. Nobody else may use tickets.
func (s Service) admitWebServer(ctx context.Context) (*Leader, error) {
	if peer := transport.Peer(ctx); !peer.Has(rpc.RoleNamenode) {
		if err := peer.Require(rpc.RoleDatanode); err != nil {
			return nil, err
		}
	}
	_, l := s.gate()
	if l == nil {
		return nil, leader.ErrNotLeader
	}
	return l, nil
}

func ticketCipher(secret rpc.Secret) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, "tickets", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// openTicket returns nil unless the ticket was made with the secret.
func openTicket(secret rpc.Secret, ticket *rpc.Ticket) *rpc.Transfer {
	sealed, err := base64.RawURLEncoding.DecodeString(ticket.Text)
	if err != nil || len(secret) == 0 {
		return nil
	}
	opener, err := ticketCipher(secret)
	if err != nil {
		return nil
	}
	plain, err := opener.Open(nil, nil, sealed, nil)
	transfer := new(rpc.Transfer)
	if err != nil || proto.Unmarshal(plain, transfer) != nil {
		return nil
	}
	return transfer
}

// IssueTicket encrypts a transfer.
func (s Service) IssueTicket(ctx context.Context, transfer *rpc.Transfer) (*rpc.Ticket, error) {
	l, err := s.admitWebServer(ctx)
	if err != nil {
		return nil, err
	}
	sealer, err := ticketCipher(l.secret())
	if err != nil {
		return nil, err
	}
	transfer.Expires = l.Now().Add(ticketLifetime(transfer)).UnixNano()
	plain, err := proto.Marshal(transfer)
	return &rpc.Ticket{Text: base64.RawURLEncoding.EncodeToString(sealer.Seal(nil, nil, plain, nil))}, err
}

// RedeemTicket decrypts a ticket that has not expired.
func (s Service) RedeemTicket(ctx context.Context, ticket *rpc.Ticket) (*rpc.Transfer, error) {
	l, err := s.admitWebServer(ctx)
	if err != nil {
		return nil, err
	}
	transfer := cmp.Or(openTicket(l.secret(), ticket), openTicket(l.rotation.Load().GetFormerSecret(), ticket))
	if transfer == nil {
		return nil, errBadTicket
	}
	// A ticket from the future was issued before a clock was set back.
	if left := time.Unix(0, transfer.Expires).Sub(l.Now()); left <= 0 || left > 2*ticketLifetime(transfer) {
		return nil, errBadTicket
	}
	return transfer, nil
}
