package webhdfs

import (
	"cmp"

	"dfs/rpc"
	"dfs/web"
	"dfs/web/webhdfs/hadooptoken"
)

// presented returns the token as the request gave it. One that is to be renewed or
// cancelled is its own proof, as Hadoop's client sends no other.
func (r *request) presented() string {
	if r.op == "RENEWDELEGATIONTOKEN" || r.op == "CANCELDELEGATIONTOKEN" {
		return r.text("token")
	}
	return cmp.Or(web.HeaderToken(r.http), r.text("delegation"))
}

// authenticate pays no heed to user.name, which proves nothing.
func (r *request) authenticate() (err error) {
	r.token = hadooptoken.Unwrap(r.presented())
	if r.ctx, err = r.site.Authenticate(r.http.Context(), r.token); err != nil {
		return err
	}
	r.bearer = web.Bearer(r.ctx)
	if other := r.text("doas"); other != "" && other != r.bearer.Name {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "%s cannot act as %.64q: use a token of that user, from dfs token --user", r.bearer.Name, other)
	}
	return nil
}

// getToken gives back the request's own token in Hadoop's form. If a token could
// make another, it could outlast its expiry and its revocation.
func (r *request) getToken() error {
	service := hadooptoken.Service{Name: cmp.Or(r.text("service"), r.http.Host), Secure: r.http.TLS != nil}
	return reply(r, "Token", map[string]string{"urlString": hadooptoken.Wrap(&rpc.Token{Text: r.token, Credential: r.bearer}, service)})
}

// renewToken says when the token ends, which nothing changes.
func (r *request) renewToken() error { return reply(r, "long", milliseconds(r.bearer.Expires)) }

func (r *request) cancelToken() error {
	_, err := r.dfs.Trust().RevokeToken(r.ctx, &rpc.Token{Text: r.token})
	return err
}
