package pages

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"dfs/gateway"
	"dfs/internal/typed"
	"dfs/rpc"
	"dfs/web"
)

// LoginLink returns a link that logs in. The token is in its fragment, which a
// browser sends to no server, and which the page removes from the address at once.
func LoginLink(baseURL, token string) string {
	if token == "" {
		return baseURL
	}
	return baseURL + "/login#" + token
}

// cookie returns a cookie with the server's port in its name. Browsers share a host's
// cookies among its ports, and one host may run several clusters.
func (r *request) cookie(kind, value string) *http.Cookie {
	address, _ := url.Parse(r.server.URL)
	cookie := &http.Cookie{Name: "dfs-" + kind + "-" + address.Port(), Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if r.http.TLS != nil {
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	return cookie
}

func (r *request) cookieValue(kind string) string {
	cookie, err := r.http.Cookie(r.cookie(kind, "").Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (r *request) presentedToken() string {
	return cmp.Or(web.HeaderToken(r.http), r.cookieValue("token"))
}

// authenticate makes the request act for a token's bearer. It cancels ctx if that takes too long.
func (r *request) authenticate(ctx context.Context, cancel func(), token string) error {
	defer time.AfterFunc(loginTimeout, cancel).Stop()
	acting, err := gateway.Authenticate(ctx, r.dfs, token)
	switch {
	case ctx.Err() != nil:
		return errNoAnswer
	case err != nil:
		return err
	}
	r.ctx, r.token = acting, token
	return nil
}

type loginView struct {
	Next, Problem string
	// Foreign says that another site may have sent the user here. A token in such a link may
	// be an attacker's, so the page does not log in with it.
	Foreign bool
}

func (r *request) loginPage() error {
	from := r.http.Header.Get("Sec-Fetch-Site")
	return r.render("login", "Log in", loginView{Next: "/", Foreign: from != "none" && from != "same-origin"})
}

func (r *request) login() error {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	next := localURL(r.http.PostFormValue("next"))
	err := r.authenticate(ctx, cancel, typed.Token(r.http.PostFormValue("token")))
	if rpc.CodeOf(err) == rpc.Code_UNAUTHENTICATED {
		return r.renderAs(http.StatusUnauthorized, "login", "Log in", loginView{Next: next, Problem: "That token is unknown, expired or revoked."})
	}
	if err != nil {
		return err
	}
	http.SetCookie(r.writer, r.cookie("token", r.token))
	return r.redirect(next)
}

func (r *request) logout() error {
	http.SetCookie(r.writer, r.cookie("token", ""))
	return r.redirect("/login")
}

// localURL returns an address within this server: the given one, or else the overview's.
func localURL(address string) string {
	misleads := func(r rune) bool { return r <= ' ' || r == '\\' || r > '~' }
	if !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") || strings.ContainsFunc(address, misleads) {
		return "/"
	}
	return address
}
