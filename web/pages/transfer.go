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

	"dfs/client"
	"dfs/gateway"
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
func (r *request) datanodeFor(layout *rpc.Layout) (string, error) {
	ctx, cancel := context.WithTimeout(r.ctx, loginTimeout)
	defer cancel()
	return r.server.Datanodes.Choose(ctx, r.http, layout, nil)
}

// datanodesForUploads returns several datanodes, so that the page can go on when one fails.
func (r *request) datanodesForUploads() ([]string, error) {
	const several = 8
	ctx, cancel := context.WithTimeout(r.ctx, loginTimeout)
	defer cancel()
	return r.server.Datanodes.Several(ctx, r.http, several)
}

// ticket returns the address of a transfer, without the datanode.
func (r *request) ticket(transfer *rpc.Transfer) (string, error) {
	transfer.Token = r.token
	ticket, err := gateway.IssueTicket(r.ctx, r.dfs, transfer)
	return "/transfer?ticket=" + ticket, err
}

func (r *request) downloadURL(layout *rpc.Layout) (string, error) {
	base, err := r.datanodeFor(layout)
	if err != nil {
		return "", err
	}
	address, err := r.ticket(&rpc.Transfer{Path: []byte(r.path)})
	if err != nil {
		return "", err
	}
	r.datanodeURLs = []string{base}
	return base + address, nil
}

func (r *request) download() error {
	attr, layout, err := r.locate()
	if err != nil {
		return err
	}
	if attr.Mode&unix.S_IFMT != unix.S_IFREG {
		return rpc.Errorf(rpc.Code_INVALID, "%q is not a regular file, so it cannot be downloaded", r.path)
	}
	address, err := r.downloadURL(layout)
	if err != nil {
		return err
	}
	return r.redirect(address)
}

// uploadFolder makes a directory of a folder that is being uploaded, unless it is there.
func (r *request) uploadFolder() error {
	name, err := r.uploadPath()
	if err != nil {
		return err
	}
	return r.dfs.MkdirWith(r.ctx, name, client.MkdirOptions{Mode: 0o777, Umask: 0o022, Parents: true})
}

// uploadPath returns where an upload goes. The name of a file in an uploaded folder has slashes.
func (r *request) uploadPath() (string, error) {
	return below(r.path, strings.Split(r.http.PostFormValue("name"), "/")...)
}

// upload checks an upload before it starts, and answers with its ticket.
// A browser does not show an error that arrives while it is still sending.
func (r *request) upload() error {
	name, err := r.uploadPath()
	if err != nil {
		return err
	}
	old, err := r.server.Uploads.CheckRewrite(r.ctx, name)
	if err == nil && old == nil {
		_, err = r.server.Uploads.CheckCreate(r.ctx, name, gateway.UploadOptions{})
	}
	if err != nil {
		return err
	}
	replace := r.http.PostFormValue("replace") == "true"
	if old != nil && !replace {
		return rpc.Errorf(rpc.Code_CONFLICT, "a file has this name") // the script then offers to replace it
	}
	address, err := r.ticket(&rpc.Transfer{Path: []byte(name), Upload: true, Replace: replace})
	if err == nil {
		http.Error(r.writer, address, http.StatusOK) // as plain text
	}
	return err
}

// registerTransfers serves the datanode's half. A ticket is the only credential there,
// and cookies are ignored, so any origin may call.
func registerTransfers(server *web.Server) {
	server.Mux.HandleFunc("/transfer", func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		header.Set("Access-Control-Allow-Origin", "*")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Methods", "GET, PUT")
			header.Set("Access-Control-Allow-Headers", "Content-Type, Range")
		} else if err := transfer(server, w, r); err != nil {
			http.Error(w, sentence(rpc.AsError(err).Error()), rpc.CodeOf(err).HTTPStatus())
		}
	})
}

func transfer(server *web.Server, w http.ResponseWriter, r *http.Request) error {
	terms, err := gateway.RedeemTicket(r.Context(), server.Client, r.URL.Query().Get("ticket"))
	if err != nil {
		return err
	}
	ctx, err := gateway.Authenticate(r.Context(), server.Client, terms.Token)
	switch {
	case err != nil:
		return err
	case len(terms.Path) == 0:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "this ticket is not for a file")
	case terms.Upload && r.Method == http.MethodPut:
		return receive(ctx, server, terms, r)
	case !terms.Upload && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		return send(ctx, server, string(terms.Path), w, r)
	}
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "this ticket does not allow a %s", r.Method)
}

// receive stores an upload. It replaces a file as cp does, and not as WebHDFS does.
func receive(ctx context.Context, server *web.Server, terms *rpc.Transfer, r *http.Request) error {
	name := string(terms.Path)
	if terms.Replace {
		old, err := server.Uploads.CheckRewrite(ctx, name)
		if err != nil {
			return err
		}
		if old != nil {
			return server.Uploads.Rewrite(ctx, name, old, r.Body)
		}
	}
	return server.Uploads.Create(ctx, name, r.Body, gateway.UploadOptions{Mode: 0o666, Umask: 0o022})
}

func send(ctx context.Context, server *web.Server, name string, w http.ResponseWriter, r *http.Request) error {
	file, err := server.Client.Open(ctx, name)
	if err != nil {
		return err
	}
	defer file.Close()
	attr, header := file.Attr(), w.Header()
	header.Set("Content-Type", cmp.Or(imageTypes[strings.ToLower(path.Ext(name))], "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	header.Set("ETag", fmt.Sprintf(`"%x-%x"`, attr.Inode, attr.Version)) // a download resumes only on the same contents
	http.ServeContent(longReply{w}, r, "", time.Unix(0, attr.Mtime), file)
	return nil
}

// longReply is a reply that may take as long as its bytes keep moving.
type longReply struct{ http.ResponseWriter }

func (p longReply) Write(data []byte) (int, error) {
	web.ExtendDeadline(p.ResponseWriter)
	return p.ResponseWriter.Write(data)
}
