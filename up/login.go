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
	// A namenode whose disk is full, or that is gone, must hold up neither start nor stop.
	issueTimeout  = 10 * time.Second
	revokeTimeout = time.Second
)

// issueLogin gets the owner a token for the web pages. The cluster runs without one.
func (c *cluster) issueLogin(ctx context.Context, dfs *client.Client, status *rpc.ClusterStatus) {
	if c.pages = status.Http; status.SafeMode != rpc.SafeMode_SAFE_MODE_OFF && status.SafeMode != rpc.SafeMode_SAFE_MODE_MANUAL {
		return // a log that is out of room, or behind its datanodes, is best left alone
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

// revokeLogin makes the link that was printed worthless, wherever it has been kept.
func (c *cluster) revokeLogin() {
	if c.token == "" || !c.anyNamenodeRuns() {
		return
	}
	dfs, err := c.connect()
	if err != nil {
		return
	}
	defer dfs.Close()
	ctx, cancel := context.WithTimeout(c.options.Hurry, revokeTimeout)
	defer cancel()
	_, _ = dfs.Trust().RevokeToken(ctx, &rpc.Token{Text: c.token}) // it expires anyway
}
