// Package pages is the web pages: the cluster's health, its files, the trash and snapshots.
//
//   - A page acts for the bearer of a token, so the namenode decides what it shows.
//   - Only a POST from the site's own pages changes anything. A page of another
//     namenode may only log in (handover.go).
//   - File data goes between the browser and a datanode, never through a namenode,
//     and is never served from the pages' origin. The URL of a transfer holds a
//     ticket for that one file, and no token.
//   - Pages load nothing but their own style sheet and script.
package pages

import (
	"context"
	"net/http"
	"path"
	"time"

	"dfs/client"
	"dfs/gateway"
	"dfs/internal/owners"
	"dfs/rpc"
	"dfs/web"
)

const (
	// loginTimeout is longer than an election. After it, the user gets an error page.
	loginTimeout = 10 * time.Second
	pageTimeout  = time.Minute
	maxForm      = 64 << 10
)

var errNoAnswer = rpc.Errorf(rpc.Code_UNAVAILABLE, "no namenode leads, or the leader does not answer: see whether a majority of the namenodes is running")

// Register adds the pages to a namenode's server. To a datanode's it adds uploads and downloads.
func Register(server *web.Server) {
	if server.Node.Role == rpc.RoleDatanode {
		registerTransfers(server)
		return
	}
	sameOrigin := http.NewCrossOriginProtection().Handler
	server.Mux.HandleFunc("GET /static/{name}", serveStatic)
	for pattern, serve := range map[string]func(*request) error{
		"GET /targets": (*request).targets,
		"GET /login":   (*request).loginPage,
		"POST /login":  (*request).login,
		"POST /logout": (*request).logout,
	} {
		server.Mux.Handle(pattern, sameOrigin(handler(server, serve)))
	}
	server.Mux.Handle("POST /handover", handler(server, (*request).acceptHandover))
	for pattern, serve := range map[string]func(*request) error{
		"GET /{$}":                      (*request).overview,
		"GET /datanodes":                (*request).datanodes,
		"GET /datanodes/{name}":         (*request).datanode,
		"GET /risk":                     (*request).risk,
		"GET /files/{path...}":          (*request).files,
		"GET /download/{path...}":       (*request).download,
		"POST /upload/{path...}":        (*request).upload,
		"POST /upload-folder/{path...}": (*request).uploadFolder,
		"POST /mkdir/{path...}":         (*request).mkdir,
		"POST /delete/{path...}":        (*request).remove,
		"POST /protect/{path...}":       (*request).setRedundancy,
		"GET /usage/{path...}":          (*request).usage,
		"POST /handover/ticket":         (*request).issueHandover,
		"GET /trash":                    (*request).trash,
		"POST /trash/empty":             (*request).emptyTrash,
		"POST /restore/{path...}":       (*request).restore,
		"GET /snapshots":                (*request).snapshots,
		"POST /snapshot/{path...}":      (*request).takeSnapshot,
		"POST /rollback/{path...}":      (*request).rollBack,
		"POST /forget/{path...}":        (*request).deleteSnapshot,
	} {
		server.Mux.Handle(pattern, sameOrigin(handler(server, loggedIn(serve))))
	}
}

// request is one request for a page, or for a change.
type request struct {
	server *web.Server
	dfs    *client.Client
	writer http.ResponseWriter
	http   *http.Request
	// ctx acts for the user, once loggedIn has found who that is.
	ctx   context.Context
	token string
	// path is the file that the URL names.
	path string
	// datanodeURLs are the datanodes to which the page may talk.
	datanodeURLs []string
	owners       owners.Names
}

func handler(server *web.Server, serve func(*request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		in.Body = http.MaxBytesReader(w, in.Body, maxForm)
		r := &request{server: server, dfs: server.Client, writer: w, http: in, ctx: in.Context(), path: path.Clean("/" + in.PathValue("path"))}
		if err := serve(r); err != nil {
			r.fail(err)
		}
	})
}

// loggedIn serves only the bearer of a good token. A change has no time limit.
func loggedIn(serve func(*request) error) func(*request) error {
	return func(r *request) error {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		if r.http.Method != http.MethodPost {
			defer time.AfterFunc(pageTimeout, cancel).Stop()
		}
		err := r.authenticate(ctx, cancel, r.presentedToken())
		if err == nil {
			err = serve(r)
		}
		if err != nil && ctx.Err() != nil {
			return errNoAnswer
		}
		return err
	}
}

func (r *request) status() (*rpc.ClusterStatus, error) {
	if subdir := gateway.Bearer(r.ctx).GetSubdir(); len(subdir) > 0 {
		return nil, rpc.Errorf(rpc.Code_ACCESS_DENIED, "this token is confined to %q, and cannot see the rest of the cluster: go to Files", subdir)
	}
	return r.dfs.Admin().Status(r.ctx, &rpc.Empty{})
}

func (r *request) statusAndActivity() (*rpc.ClusterStatus, *rpc.ClusterActivity, error) {
	status, err := r.status()
	if err != nil {
		return nil, nil, err
	}
	activity, err := r.dfs.Admin().Activity(r.ctx, &rpc.ActivityRequest{})
	return status, activity, err
}
