package pages

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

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

// cookie names the port, since browsers share a host's cookies among all its clusters.
func (v *visit) cookie(kind, value string) *http.Cookie {
	site, _ := url.Parse(v.site.URL)
	cookie := &http.Cookie{Name: "dfs-" + kind + "-" + site.Port(), Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if v.r.TLS != nil {
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	return cookie
}

func (v *visit) cookieValue(kind string) string {
	cookie, err := v.r.Cookie(v.cookie(kind, "").Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (v *visit) presentedToken() string { return cmp.Or(web.HeaderToken(v.r), v.cookieValue("token")) }

// authenticate has the visit act for a token's bearer. It cancels ctx if that takes too long.
func (v *visit) authenticate(ctx context.Context, cancel func(), token string) error {
	defer time.AfterFunc(loginPatience, cancel).Stop()
	acting, err := v.site.Authenticate(ctx, token)
	switch {
	case ctx.Err() != nil:
		return errNoAnswer
	case err != nil:
		return err
	}
	v.ctx, v.token = acting, token
	return nil
}

type loginView struct {
	Next, Problem string
	// Foreign says that another site may have sent the visitor. Its link must not log them in as its author.
	Foreign bool
}

func (v *visit) loginPage() error {
	from := v.r.Header.Get("Sec-Fetch-Site")
	return v.render("login", "Log in", loginView{Next: "/", Foreign: from != "none" && from != "same-origin"})
}

func (v *visit) login() error {
	ctx, cancel := context.WithCancel(v.ctx)
	defer cancel()
	next := localURL(v.r.PostFormValue("next"))
	if err := v.authenticate(ctx, cancel, strings.TrimSpace(v.r.PostFormValue("token"))); rpc.CodeOf(err) == rpc.Code_UNAUTHENTICATED {
		return v.renderAs(http.StatusUnauthorized, "login", "Log in", loginView{Next: next, Problem: "That token is unknown, expired or revoked."})
	} else if err != nil {
		return err
	}
	http.SetCookie(v.w, v.cookie("token", v.token))
	return v.redirect(next)
}

func (v *visit) logout() error {
	http.SetCookie(v.w, v.cookie("token", ""))
	return v.redirect("/login")
}

// localURL returns an address within this site: the given one, or else the overview's.
func localURL(address string) string {
	misleads := func(r rune) bool { return r <= ' ' || r == '\\' || r > '~' }
	if !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") || strings.ContainsFunc(address, misleads) {
		return "/"
	}
	return address
}
