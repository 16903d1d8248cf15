package webhdfs

import (
	"maps"
	"net/http"
	"net/url"

	"dfs/rpc"
)

// An operation that moves bytes takes two requests. The first is checked and
// redirected to a datanode, with data=true added. That tells the two apart, as
// Hadoop's client needs its redirect even from the server that it names.

// isSecondStep says whether this server is to move the bytes.
func (r *request) isSecondStep() bool { return r.data && r.site.Node.Role == rpc.RoleDatanode }

// redirect sends the request on to a datanode, preferably a holder of the layout. The
// token goes in the URL, as clients drop an Authorization header on the way.
func (r *request) redirect(layout *rpc.Layout) error {
	base, err := r.site.Datanode(r.ctx, r.http, layout, r.items("excludedatanodes"))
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
	query.Set("delegation", r.presented())
	location := base + escape(Prefix+r.path) + "?" + query.Encode()
	if r.noRedirect {
		return reply(r, "Location", location)
	}
	r.writer.Header().Set("Location", location)
	r.writer.WriteHeader(http.StatusTemporaryRedirect)
	return nil
}

func escape(name string) string { return (&url.URL{Path: name}).EscapedPath() }
