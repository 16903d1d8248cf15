package webhdfs

import (
	"bytes"
	"crypto/sha256"
	"net/url"
	"slices"

	"dfs/gateway"
	"dfs/rpc"
)

// A redirect's URL ends up in logs and histories. So it has no token, but a ticket for the one request
// that it describes. Only the range of a read is left open, because Hadoop's client seeks by changing it.

// ticketLevel is the first feature level at which every datanode takes these tickets.
const ticketLevel rpc.Level = 2

var errWrongTicket = rpc.Errorf(rpc.Code_ACCESS_DENIED, "this ticket is for another request: ask the namenode for a new redirect")

// ticketTerms returns a hash of what a ticket fixes of a request.
func ticketTerms(name string, query url.Values) []byte {
	fixed := url.Values{}
	for key, values := range query {
		if !slices.Contains([]string{"ticket", "delegation", "offset", "length", "buffersize"}, key) {
			fixed[key] = values
		}
	}
	sum := sha256.Sum256([]byte(escape(name) + "?" + fixed.Encode()))
	return sum[:]
}

// authorizeRedirect adds to a redirect's query what lets the datanode act for the caller.
func (r *request) authorizeRedirect(query url.Values) error {
	if r.dfs.Level() < ticketLevel {
		query.Set("delegation", r.presented())
		return nil
	}
	query.Del("delegation")
	// A client such as fsspec sends every part of a file to the URL of its first APPEND.
	transfer := &rpc.Transfer{Token: r.presented(), Webhdfs: ticketTerms(r.path, query), Lasting: r.op == "APPEND"}
	ticket, err := gateway.IssueTicket(r.ctx, r.dfs, transfer)
	query.Set("ticket", ticket)
	return err
}

// redeemTicket puts the token for which a ticket stands in its place, if the request has one.
func (r *request) redeemTicket() error {
	if !r.values.Has("ticket") {
		return nil
	}
	transfer, err := gateway.RedeemTicket(r.http.Context(), r.dfs, r.text("ticket"))
	switch {
	case rpc.CodeOf(err) == rpc.Code_UNAUTHENTICATED:
		return rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the ticket has expired: ask the namenode for a new redirect")
	case err != nil:
		return err
	case !r.isSecondStep() || !bytes.Equal(transfer.Webhdfs, ticketTerms(r.path, r.values)):
		return errWrongTicket
	}
	r.values.Set("delegation", transfer.Token)
	return nil
}
