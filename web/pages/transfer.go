package pages

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dfs/rpc"
	"dfs/web"
)

// A transfer has two halves. The namenode's page checks what it can, and gets a
// ticket. The browser takes that to a datanode, which moves the bytes.

// maxImage bounds the pictures that are previewed.
const maxImage = 32 << 20

// imageTypes are the only types that a file is ever served as. An <img> runs no script.
var imageTypes = map[string]string{
	".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif",
	".webp": "image/webp", ".avif": "image/avif", ".svg": "image/svg+xml",
}

// datanodeFor returns the base URL of a live datanode: one that holds the start of a layout, if it can.
func (v *visit) datanodeFor(layout *rpc.Layout) (string, error) {
	ctx, cancel := context.WithTimeout(v.ctx, loginPatience)
	defer cancel()
	return v.site.Datanode(ctx, v.r, layout, nil)
}

// ticket returns the address of a transfer, without the datanode.
func (v *visit) ticket(transfer *rpc.Transfer) (string, error) {
	transfer.Token = v.token
	ticket, err := v.dfs.Trust().IssueTicket(v.ctx, transfer)
	return "/transfer?ticket=" + ticket.GetText(), err
}

func (v *visit) downloadURL(layout *rpc.Layout) (string, error) {
	base, err := v.datanodeFor(layout)
	if err != nil {
		return "", err
	}
	address, err := v.ticket(&rpc.Transfer{Path: []byte(v.path)})
	if err != nil {
		return "", err
	}
	v.datanodeURL = base
	return base + address, nil
}

func (v *visit) download() error {
	opened, err := v.open(v.path, unix.R_OK)
	if err != nil {
		return err
	}
	if opened.Attr.Mode&unix.S_IFMT != unix.S_IFREG {
		return rpc.Errorf(rpc.Code_INVALID, "%q is not a regular file, so it cannot be downloaded", v.path)
	}
	address, err := v.downloadURL(opened.Layout)
	if err != nil {
		return err
	}
	return v.redirect(address)
}

// upload refuses early what it can: a browser that is still sending hears no reason.
func (v *visit) upload() error {
	name, err := v.child()
	if err != nil {
		return err
	}
	old, err := v.site.CheckRewrite(v.ctx, name)
	if err == nil && old == nil {
		_, err = v.site.CheckUpload(v.ctx, name, web.UploadOptions{})
	}
	if err != nil {
		return err
	}
	replace := v.r.PostFormValue("replace") == "true"
	if old != nil && !replace {
		return rpc.Errorf(rpc.Code_CONFLICT, "a file has this name") // the script then offers to replace it
	}
	address, err := v.ticket(&rpc.Transfer{Path: []byte(name), Upload: true, Replace: replace})
	if err == nil {
		http.Error(v.w, address, http.StatusOK) // as plain text
	}
	return err
}

// registerTransfers serves the datanode's half. A ticket is the only credential there,
// and no cookie counts, so any origin may call.
func registerTransfers(site *web.Server) {
	site.Mux.HandleFunc("/transfer", func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		header.Set("Access-Control-Allow-Origin", "*")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Methods", "GET, PUT")
			header.Set("Access-Control-Allow-Headers", "Content-Type, Range")
		} else if err := transfer(site, w, r); err != nil {
			http.Error(w, sentence(rpc.AsError(err).Error()), rpc.CodeOf(err).HTTPStatus())
		}
	})
}

func transfer(site *web.Server, w http.ResponseWriter, r *http.Request) error {
	ticket := r.URL.Query().Get("ticket")
	terms, err := site.Client.Trust().RedeemTicket(r.Context(), &rpc.Ticket{Text: strings.ToValidUTF8(ticket, "")})
	if err != nil {
		return err
	}
	ctx, err := site.Authenticate(r.Context(), terms.Token)
	switch {
	case err != nil:
		return err
	case terms.Upload && r.Method == http.MethodPut:
		return receive(ctx, site, terms, r)
	case !terms.Upload && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		return send(ctx, site, string(terms.Path), w, r)
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "this ticket does not allow a %s", r.Method)
}

// receive stores an upload. It replaces a file as cp does, and not as WebHDFS does.
func receive(ctx context.Context, site *web.Server, terms *rpc.Transfer, r *http.Request) error {
	name := string(terms.Path)
	if terms.Replace {
		old, err := site.CheckRewrite(ctx, name)
		if err != nil {
			return err
		}
		if old != nil {
			return site.Rewrite(ctx, name, old, r.Body)
		}
	}
	return site.Upload(ctx, name, r.Body, web.UploadOptions{Mode: 0o644})
}

func send(ctx context.Context, site *web.Server, name string, w http.ResponseWriter, r *http.Request) error {
	file, err := site.Client.Open(ctx, name)
	if err != nil {
		return err
	}
	defer file.Close()
	attr, header := file.Attr(), w.Header()
	header.Set("Content-Type", cmp.Or(imageTypes[strings.ToLower(path.Ext(name))], "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	header.Set("ETag", fmt.Sprintf(`"%x-%x"`, attr.Inode, attr.Version)) // a download resumes only on the same contents
	http.ServeContent(progressing{w}, r, "", time.Unix(0, attr.Mtime), file)
	return nil
}

// progressing is a reply that may take as long as its bytes keep moving.
type progressing struct{ http.ResponseWriter }

func (p progressing) Write(data []byte) (int, error) {
	web.Progress(p.ResponseWriter)
	return p.ResponseWriter.Write(data)
}
