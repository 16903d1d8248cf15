// Package pages is the web pages: the cluster's health, its files, the trash and snapshots.
//
//   - A page acts for the bearer of a token, so the namenode decides what it shows.
//   - Only a POST from the site's own pages changes anything.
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
	"dfs/internal/owners"
	"dfs/rpc"
	"dfs/web"
)

const (
	// loginPatience outlasts an election. A person then wants to hear what is wrong.
	loginPatience = 10 * time.Second
	pagePatience  = time.Minute
	maxForm       = 64 << 10
)

var errNoAnswer = rpc.Errorf(rpc.Code_UNAVAILABLE, "no namenode leads, or the leader does not answer: see whether a majority of the namenodes is running")

// Register adds the pages to a namenode's server, or what they need of a datanode to its server.
func Register(site *web.Server) {
	if site.Node.Role == rpc.RoleDatanode {
		registerTransfers(site)
		return
	}
	site.Mux.HandleFunc("GET /static/{name}", serveStatic)
	for pattern, serve := range map[string]func(*visit) error{
		"GET /targets": (*visit).targets,
		"GET /login":   (*visit).loginPage,
		"POST /login":  (*visit).login,
		"POST /logout": (*visit).logout,
	} {
		site.Mux.Handle(pattern, handler(site, serve))
	}
	for pattern, serve := range map[string]func(*visit) error{
		"GET /{$}":                 (*visit).overview,
		"GET /datanodes":           (*visit).datanodes,
		"GET /datanodes/{name}":    (*visit).datanode,
		"GET /risk":                (*visit).risk,
		"GET /files/{path...}":     (*visit).files,
		"GET /download/{path...}":  (*visit).download,
		"POST /upload/{path...}":   (*visit).upload,
		"POST /mkdir/{path...}":    (*visit).mkdir,
		"POST /delete/{path...}":   (*visit).remove,
		"POST /protect/{path...}":  (*visit).protect,
		"GET /trash":               (*visit).trash,
		"POST /trash/empty":        (*visit).emptyTrash,
		"POST /restore/{path...}":  (*visit).restore,
		"GET /snapshots":           (*visit).snapshots,
		"POST /snapshot/{path...}": (*visit).takeSnapshot,
		"POST /rollback/{path...}": (*visit).rollBack,
		"POST /forget/{path...}":   (*visit).deleteSnapshot,
	} {
		site.Mux.Handle(pattern, handler(site, loggedIn(serve)))
	}
}

// visit is one request for a page.
type visit struct {
	site *web.Server
	dfs  *client.Client
	w    http.ResponseWriter
	r    *http.Request
	// ctx acts for the user, once loggedIn has found who that is.
	ctx   context.Context
	token string
	// path is the file that the URL names.
	path string
	// datanodeURL is the one other origin to which the page may talk.
	datanodeURL string
	owners      owners.Names
}

func handler(site *web.Server, serve func(*visit) error) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		v := &visit{site: site, dfs: site.Client, w: w, r: r, ctx: r.Context(), path: path.Clean("/" + r.PathValue("path"))}
		if err := serve(v); err != nil {
			v.fail(err)
		}
	}))
}

// loggedIn serves only the bearer of a good token. A change has no time limit.
func loggedIn(serve func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		ctx, cancel := context.WithCancel(v.ctx)
		defer cancel()
		if v.r.Method != http.MethodPost {
			defer time.AfterFunc(pagePatience, cancel).Stop()
		}
		err := v.authenticate(ctx, cancel, v.presentedToken())
		if err == nil {
			err = serve(v)
		}
		if err != nil && ctx.Err() != nil {
			return errNoAnswer
		}
		return err
	}
}

func (v *visit) status() (*rpc.ClusterStatus, error) {
	return v.dfs.Admin().Status(v.ctx, &rpc.Empty{})
}

func (v *visit) statusAndActivity() (*rpc.ClusterStatus, *rpc.ClusterActivity, error) {
	status, err := v.status()
	if err != nil {
		return nil, nil, err
	}
	activity, err := v.dfs.Admin().Activity(v.ctx, &rpc.ActivityRequest{})
	return status, activity, err
}
