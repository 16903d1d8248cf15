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
	"slices"
	"strings"
	"sync"

	"dfs/gateway"
	"dfs/internal/printable"
	"dfs/rpc"
)

//go:embed templates static
var assets embed.FS

// templates are parsed at the first page, so that other commands start faster.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions()).ParseFS(assets, "templates/*.html"))
})

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, assets, "static/"+r.PathValue("name"))
}

// templateData is what every template is given.
type templateData struct {
	Title, Section     string
	Notice, NoticeTone string
	OtherNamenodes     []string
	User               *rpc.Credential // nil unless logged in
	Page               any             // each template has a type of its own
}

// sections gives the tab of each page that has none of its own.
var sections = map[string]string{"directory": "files", "file": "files", "usage": "files", "datanode": "datanodes"}

func (r *request) render(name, title string, page any) error {
	return r.renderAs(http.StatusOK, name, title, page)
}

func (r *request) renderAs(status int, name, title string, page any) error {
	data := templateData{Title: title, Section: cmp.Or(sections[name], name), User: gateway.Bearer(r.ctx), Page: page}
	if !r.fromScript() { // the script takes only sections, and the notice is for the page that another tab is about to show
		notice, _ := url.ParseQuery(r.cookieValue("notice"))
		data.Notice, data.NoticeTone, data.OtherNamenodes = notice.Get("text"), notice.Get("tone"), r.otherNamenodes()
	}
	var body bytes.Buffer
	if err := templates().ExecuteTemplate(&body, name+".html", data); err != nil {
		r.server.Logger.Error("cannot render a page", "page", name, "error", err)
		return err
	}
	if data.Notice != "" {
		http.SetCookie(r.writer, r.cookie("notice", ""))
	}
	header := r.writer.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy(r.datanodeURLs, data.OtherNamenodes))
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	r.writer.WriteHeader(status)
	_, _ = body.WriteTo(r.writer) // the browser has gone
	return nil
}

// policy lets a page use its own script and style, talk to some datanodes, and go on at other namenodes.
func policy(datanodes, namenodes []string) string {
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src " + sources(datanodes) +
		"; connect-src " + sources(slices.Concat(datanodes, namenodes)) +
		"; form-action " + sources(namenodes) + "; base-uri 'none'; frame-ancestors 'none'"
}

// sources lists the page's own origin and some others, as a policy names them.
func sources(baseURLs []string) string {
	list := "'self'"
	for _, baseURL := range baseURLs {
		address, err := url.Parse(baseURL)
		if err != nil {
			continue
		}
		if strings.ContainsAny(address.Host, "[;,' ") {
			address.Host = "*:" + address.Port() // a policy cannot name an IPv6 address
		}
		list += " " + address.Scheme + "://" + address.Host
	}
	return list
}

// fromScript says that the page's script makes the request, and not the user.
func (r *request) fromScript() bool { return r.http.Header.Get("X-Requested-With") != "" }

func (r *request) redirect(address string) error {
	r.writer.Header().Set("Location", address)
	r.writer.WriteHeader(http.StatusSeeOther)
	return nil
}

// maxNotice keeps a notice within a cookie, even if every byte must be escaped.
const maxNotice = 1000

// done answers a change with a redirect. The next page shows the message.
func (r *request) done(address, format string, args ...any) error {
	return r.notify(address, "", fmt.Sprintf(format, args...))
}

// warn is done for a change that will not do all that the user may expect.
func (r *request) warn(address, format string, args ...any) error {
	return r.notify(address, "warning", fmt.Sprintf(format, args...))
}

func (r *request) notify(address, tone, message string) error {
	notice := printable.Text(message)
	if len(notice) > maxNotice {
		notice = strings.ToValidUTF8(notice[:maxNotice], "") + "…"
	}
	http.SetCookie(r.writer, r.cookie("notice", url.Values{"text": {notice}, "tone": {tone}}.Encode()))
	return r.redirect(address)
}

type failureView struct {
	Reason, Path string
	// Missing says that Path does not exist, and may be in the trash.
	Missing bool
	Back    string
}

// fail shows an error. A user who is not logged in gets the login page, which then leads back here.
func (r *request) fail(err error) {
	code, view := rpc.CodeOf(err), failureView{Reason: rpc.AsError(err).Error(), Back: "/"}
	if rpc.IsNoLeader(err) {
		view.Reason = rpc.AsError(cmp.Or(r.dfs.Connected(), err)).Error() // the client knows which namenodes are silent
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		view.Path = cause.Path
	}
	if referrer, err := url.Parse(r.http.Referer()); err == nil && referrer.Host == r.http.Host {
		view.Back = localURL(referrer.RequestURI())
	}
	title := "That did not work"
	switch {
	case r.fromScript():
		http.Error(r.writer, sentence(view.Reason), code.HTTPStatus())
		return
	case code == rpc.Code_UNAUTHENTICATED:
		login := loginView{Next: localURL(r.http.URL.RequestURI())}
		if r.http.Method == http.MethodPost {
			login.Next = view.Back
		}
		if r.presentedToken() != "" {
			login.Problem = "Your token has expired, or has been revoked."
		}
		r.ctx = r.http.Context()
		_ = r.renderAs(code.HTTPStatus(), "login", "Log in", login)
		return
	case code == rpc.Code_NOT_FOUND:
		title, view.Missing = "Not found", view.Path != ""
	case code == rpc.Code_ACCESS_DENIED || code == rpc.Code_NOT_PERMITTED:
		title = "Permission denied"
	case rpc.IsNoLeader(err):
		title = "The cluster is not answering"
	}
	if r.renderAs(code.HTTPStatus(), "failure", title, view) != nil {
		http.Error(r.writer, view.Reason, code.HTTPStatus())
	}
}
