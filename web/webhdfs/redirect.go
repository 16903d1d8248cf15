package webhdfs

import (
	"maps"
	"net/http"
	"net/url"

	"dfs/gateway/hadoop"
	"dfs/rpc"
)

// An operation that moves bytes takes two requests. The first is checked and
// redirected to a datanode, with data=true added. That parameter marks the second
// request. The server's role cannot, because Hadoop's client expects a redirect even
// when its first request goes to a datanode.

// isSecondStep says whether this server is to move the bytes.
func (r *request) isSecondStep() bool { return r.data && r.server.Node.Role == rpc.RoleDatanode }

// redirect sends the request on to a datanode, preferably a holder of the layout. A
// ticket goes in the URL, because clients drop the Authorization header when they follow a redirect.
func (r *request) redirect(layout *rpc.Layout) error {
	base, err := r.server.Datanodes.Choose(r.ctx, r.http, layout, r.items("excludedatanodes"))
	if err != nil {
		return err
	}
	return r.redirectTo(base)
}

func (r *request) redirectTo(base string) error {
	query := maps.Clone(r.values)
	query.Del("noredirect")
	query.Del("excludedatanodes")
	query.Set("data", "true")
	if err := r.authorizeRedirect(query); err != nil {
		return err
	}
	location := base + escape(Prefix+r.path) + "?" + query.Encode()
	if r.noRedirect {
		return reply(r, "Location", location)
	}
	r.writer.Header().Set("Location", location)
	r.writer.WriteHeader(http.StatusTemporaryRedirect)
	return nil
}

func escape(name string) string { return (&url.URL{Path: hadoop.EscapeName(name)}).EscapedPath() }
