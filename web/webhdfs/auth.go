package webhdfs

import (
	"cmp"

	"dfs/gateway"
	"dfs/gateway/hadoop"
	"dfs/rpc"
	"dfs/web"
	"dfs/web/webhdfs/hadooptoken"
)

// presented returns the token as the request gave it. A request to renew or cancel a
// token is authenticated by that token, because Hadoop's client sends no other.
func (r *request) presented() string {
	if r.op == "RENEWDELEGATIONTOKEN" || r.op == "CANCELDELEGATIONTOKEN" {
		return r.text("token")
	}
	return cmp.Or(web.HeaderToken(r.http), r.text("delegation"))
}

// authenticate ignores the parameter user.name, which anyone can set.
func (r *request) authenticate() (err error) {
	if err := r.redeemTicket(); err != nil {
		return err
	}
	r.token = hadooptoken.Unwrap(r.presented())
	if r.ctx, err = gateway.Authenticate(r.http.Context(), r.dfs, r.token); err != nil {
		return err
	}
	r.bearer = gateway.Bearer(r.ctx)
	r.fs = hadoop.New(r.dfs, r.bearer)
	return r.fs.CheckProxyUser(r.text("doas"))
}

// getToken gives back the request's own token in Hadoop's form. It issues no new token,
// because that one would still work after the first had expired or been revoked.
func (r *request) getToken() error {
	service := hadooptoken.Service{Name: cmp.Or(r.text("service"), r.http.Host), Secure: r.http.TLS != nil}
	return reply(r, "Token", map[string]string{"urlString": hadooptoken.Wrap(&rpc.Token{Text: r.token, Credential: r.bearer}, service)})
}

// renewToken returns the token's expiry. A token cannot be extended.
func (r *request) renewToken() error { return reply(r, "long", hadoop.Milliseconds(r.bearer.Expires)) }

func (r *request) cancelToken() error {
	_, err := r.dfs.Trust().RevokeToken(r.ctx, &rpc.Token{Text: r.token})
	return err
}
