package pages

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"dfs/gateway"
	"dfs/rpc"
)

// A handover lets an open page go on at another namenode when its own dies. A cookie does not
// reach another host, so the page's script keeps a ticket, and posts it there to log in.

// otherNamenodes returns the base URLs at which a logged-in page can go on.
// A page that came by HTTPS is never sent to plain HTTP.
func (r *request) otherNamenodes() []string {
	if gateway.Bearer(r.ctx) == nil {
		return nil
	}
	scheme, _, _ := strings.Cut(r.server.URL, "/")
	return slices.DeleteFunc(slices.Clone(r.server.Namenodes.URLs(r.ctx)), func(other string) bool {
		return other == r.server.URL || !strings.HasPrefix(other, scheme)
	})
}

// issueHandover answers with a ticket.
func (r *request) issueHandover() error {
	ticket, err := gateway.IssueTicket(r.ctx, r.dfs, &rpc.Transfer{Token: r.token, HandoverFrom: r.server.URL})
	if err == nil {
		http.Error(r.writer, ticket, http.StatusOK) // as plain text
	}
	return err
}

type handoverView struct{ Ticket, Next, User, Origin string }

// acceptHandover logs in with a ticket. Any site can post here, and its ticket may be an attacker's. So
// unless the post comes from the namenode that issued the ticket, the user is first asked, by name. That
// also happens to a user who knew that namenode under another name than its own.
func (r *request) acceptHandover() error {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	view := handoverView{Ticket: r.http.PostFormValue("ticket"), Next: localURL(r.http.PostFormValue("next")), Origin: r.http.Header.Get("Origin")}
	terms, err := gateway.RedeemTicket(ctx, r.dfs, view.Ticket)
	if err == nil && terms.HandoverFrom == "" {
		err = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "this ticket does not log in")
	}
	if err == nil {
		err = r.authenticate(ctx, cancel, terms.Token)
	}
	switch {
	case rpc.CodeOf(err) == rpc.Code_UNAUTHENTICATED:
		return r.redirect(view.Next) // which asks for a token, unless the user is logged in here
	case err != nil:
		return err
	case view.Origin != terms.HandoverFrom && r.http.Header.Get("Sec-Fetch-Site") != "same-origin":
		view.User, r.ctx = gateway.Bearer(r.ctx).Name, r.http.Context()
		return r.render("handover", "Go on here", view)
	}
	http.SetCookie(r.writer, r.cookie("token", r.token))
	return r.done(view.Next, "You are now at the namenode %s, because %s did not answer.", r.server.Node.Name, terms.HandoverFrom)
}
