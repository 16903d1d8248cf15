package pages

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"dfs/internal/printable"
	"dfs/rpc"
	"dfs/web"
)

//go:embed templates static
var assets embed.FS

// templates are parsed at the first page, so that no command pays for them.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions()).ParseFS(assets, "templates/*.html"))
})

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, assets, "static/"+r.PathValue("name"))
}

// frame is what every template is given.
type frame struct {
	Title, Section, Notice string
	User                   *rpc.Credential // nil unless logged in
	Page                   any             // each template has a type of its own
}

// sections gives the tab of each page that has none of its own.
var sections = map[string]string{"directory": "files", "file": "files", "datanode": "datanodes"}

func (v *visit) render(name, title string, page any) error {
	return v.renderAs(http.StatusOK, name, title, page)
}

func (v *visit) renderAs(status int, name, title string, page any) error {
	notice, _ := url.QueryUnescape(v.cookieValue("notice"))
	if v.scripted() {
		notice = "" // it is for the page that another tab is about to show
	}
	var body bytes.Buffer
	section := cmp.Or(sections[name], name)
	if err := templates().ExecuteTemplate(&body, name+".html", frame{title, section, notice, web.Bearer(v.ctx), page}); err != nil {
		v.site.Logger.Error("cannot render a page", "page", name, "error", err)
		return err
	}
	if notice != "" {
		http.SetCookie(v.w, v.cookie("notice", ""))
	}
	header := v.w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy(v.datanodeURL))
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w) // the browser has gone
	return nil
}

// policy lets a page use its own script and style, and talk to one datanode.
func policy(datanodeURL string) string {
	peers := "'self'"
	if address, err := url.Parse(datanodeURL); err == nil && datanodeURL != "" {
		if strings.ContainsFunc(address.Host, func(r rune) bool { return strings.ContainsRune("[;,' ", r) }) {
			peers += " " + address.Scheme + "://*:" + address.Port() // a policy cannot name an IPv6 address
		} else {
			peers += " " + address.Scheme + "://" + address.Host
		}
	}
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src " + peers + "; connect-src " + peers +
		"; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
}

// scripted says that the page's script is asking, and not the user.
func (v *visit) scripted() bool { return v.r.Header.Get("X-Requested-With") != "" }

func (v *visit) redirect(address string) error {
	v.w.Header().Set("Location", address)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// maxNotice keeps a notice within a cookie, even if every byte must be escaped.
const maxNotice = 1000

// done ends a change. The next page says what happened.
func (v *visit) done(address, format string, args ...any) error {
	notice := printable.Text(fmt.Sprintf(format, args...))
	if len(notice) > maxNotice {
		notice = strings.ToValidUTF8(notice[:maxNotice], "") + "…"
	}
	http.SetCookie(v.w, v.cookie("notice", url.QueryEscape(notice)))
	return v.redirect(address)
}

type failureView struct {
	Reason, Path string
	// Missing says that Path does not exist, and may be in the trash.
	Missing bool
	Back    string
}

// fail shows an error. One who is not logged in is asked to, and then comes back.
func (v *visit) fail(err error) {
	code, view := rpc.CodeOf(err), failureView{Reason: rpc.AsError(err).Error(), Back: "/"}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		view.Path = cause.Path
	}
	if referrer, err := url.Parse(v.r.Referer()); err == nil && referrer.Host == v.r.Host {
		view.Back = localURL(referrer.RequestURI())
	}
	title := "That did not work"
	switch {
	case v.scripted():
		http.Error(v.w, sentence(view.Reason), code.HTTPStatus())
		return
	case code == rpc.Code_UNAUTHENTICATED:
		login := loginView{Next: localURL(v.r.URL.RequestURI())}
		if v.r.Method == http.MethodPost {
			login.Next = view.Back
		}
		if v.presentedToken() != "" {
			login.Problem = "Your token has expired, or has been revoked."
		}
		v.ctx = v.r.Context()
		_ = v.renderAs(code.HTTPStatus(), "login", "Log in", login)
		return
	case code == rpc.Code_NOT_FOUND:
		title, view.Missing = "Not found", view.Path != ""
	case code == rpc.Code_ACCESS_DENIED || code == rpc.Code_NOT_PERMITTED:
		title = "Permission denied"
	case code == rpc.Code_UNAVAILABLE || code == rpc.Code_NOT_LEADER:
		title = "The cluster is not answering"
	}
	if v.renderAs(code.HTTPStatus(), "failure", title, view) != nil {
		http.Error(v.w, view.Reason, code.HTTPStatus())
	}
}
