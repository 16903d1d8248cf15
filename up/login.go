package up

import (
	"context"
	"time"

	"dfs/client"
	"dfs/rpc"
)

const (
	// loginLifetime matters only if this process is killed, or runs for that long.
	loginLifetime = 30 * 24 * time.Hour
	// These keep a namenode that is down, or whose disk is full, from delaying the start or the stop.
	issueTimeout  = 10 * time.Second
	revokeTimeout = time.Second
)

// issueLogin gets the owner a token for the web pages. If that fails, the cluster still starts.
func (c *cluster) issueLogin(ctx context.Context, dfs *client.Client, status *rpc.ClusterStatus) {
	c.pages = status.Http
	if status.SafeMode != rpc.SafeMode_SAFE_MODE_OFF && status.SafeMode != rpc.SafeMode_SAFE_MODE_MANUAL {
		return // a token is an edit, and the log is out of space or behind its datanodes
	}
	for _, namenode := range status.Namenodes {
		if namenode.Name == c.folder.namenodes[0].Name && namenode.Live && namenode.Http != "" {
			c.pages = namenode.Http // it has the usual port
		}
	}
	ctx, cancel := context.WithTimeout(ctx, issueTimeout)
	defer cancel()
	token, err := dfs.Trust().IssueToken(ctx, &rpc.InviteRequest{Lifetime: int64(loginLifetime)})
	if err != nil {
		c.say("the web pages will ask for a token from dfs token: %v", err)
	}
	c.token = token.GetText()
}

// revokeLogin revokes the token of the login link that was printed. Logs may have kept that link.
func (c *cluster) revokeLogin() {
	if c.token == "" || !c.anyNamenodeRuns() {
		return
	}
	dfs, err := c.connect()
	if err != nil {
		return
	}
	defer dfs.Close()
	ctx, cancel := context.WithTimeout(c.options.Kill, revokeTimeout)
	defer cancel()
	_, _ = dfs.Trust().RevokeToken(ctx, &rpc.Token{Text: c.token}) // it expires anyway
}
