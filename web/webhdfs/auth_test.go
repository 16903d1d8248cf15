package webhdfs_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"dfs/client"
	"dfs/rpc"
	"dfs/test/cluster"
)

func TestAuthentication(t *testing.T) {
	t.Setenv("DFS_LOG", "debug")
	c := start(t, cluster.Options{Datanodes: 1})
	c.Shell(`mkdir -m 1777 $M/tmp; mkdir -m 700 $M/private; echo secret | tee $M/private/f > $M/secret; chmod 600 $M/secret; echo open > $M/open; touch $M/tmp/log`)
	c.run("ANameProvesNothing", withoutToken)
	c.run("ARedirectAllowsOneRequest", redirectsCarryTickets)
	c.run("AUserHasOnlyTheirRights", ordinaryUser)
	c.run("BearersShareNoRights", sharedServer)
	c.run("TokensEnd", tokensEnd)
	c.run("HadoopsForm", hadoopsForm)
	c.run("TheServersClientIsNobody", serversClient)
	c.run("TokenCommand", tokenCommand)

	c.Down()
	if found := c.Try("grep", "-rlF", c.token, c.Dir); found.Status != 1 {
		t.Errorf("a token is in a log, or on a disk: %+v", found)
	}
}

func withoutToken(c caller) {
	second, _, _ := strings.Cut(c.locate("GET", "/open?op=OPEN"), "&ticket=")
	token := c.token
	c.token = ""
	c.script(`
		GET /?op=LISTSTATUS => 401 SecurityException
		GET /open?op=OPEN&user.name=root => 401
		GET /?op=GETSERVERDEFAULTS&delegation=guess => 401
		GET /?op=GETDELEGATIONTOKEN&user.name=root => 401
		PUT /made?op=MKDIRS&delegation=%ff%00 => 401
		GET ` + second + `&user.name=root => 401
		GET /open?op=OPEN&delegation=` + token + ` => 200 open
		GET /open?op=OPEN&offset=x&delegation=` + token + ` => 400 !` + token)
}

func ordinaryUser(c caller) {
	c.asUser("ann", "1501").script(`
		GET /open?op=OPEN => 200 open
		GET /secret?op=OPEN&user.name=root => 403 AccessControlException
		GET /secret?op=OPEN&doas=root => 403
		GET /secret?op=GETFILECHECKSUM => 403
		GET /secret?op=GETFILECHECKSUM&algorithm=COMPOSITE-CRC32C => 403
		GET /secret?op=GETFILEBLOCKLOCATIONS => 403
		GET /private?op=LISTSTATUS => 403
		GET /private/f?op=GETFILESTATUS => 403
		GET /open?op=CHECKACCESS&fsaction=r-- => 200
		GET /open?op=CHECKACCESS&fsaction=rw- => 403
		GET /open?op=CHECKACCESS&fsaction=all => 400
		PUT /new?op=CREATE x => 403
		PUT /open?op=CREATE&overwrite=true x => 403
		POST /open?op=APPEND x => 403
		POST /open?op=TRUNCATE&newlength=0 => 403
		DELETE /open?op=DELETE => 403
		PUT /open?op=RENAME&destination=/tmp/mine => 403
		PUT /open?op=SETPERMISSION&permission=777 => 403
		PUT /tmp?op=SETQUOTA&namespacequota=1 => 403
		PUT /tmp/ann/f?op=CREATE x => 201
		PUT /tmp/ann/f?op=SETOWNER&owner=root => 403
		PUT /tmp/ann/f?op=SETOWNER&owner=ann => 200
		GET /tmp/ann/f?op=GETFILESTATUS => 200 "owner":"ann"
		GET /?op=GETHOMEDIRECTORY => 200 "/user/ann"
		DELETE /tmp/ann/f?op=DELETE => 200 true
		$ [ $(stat -c %u $M/.trash/ann/*/tmp/ann/f) = 1501 ]`)
}

// sharedServer has one user's request hold a file open while another's come to the same datanode.
func sharedServer(c caller) {
	bob := c.asUser("bob", "1502")
	bob.url = c.Status().Datanodes[0].HTTP
	u := c.beginUpload("POST", c.locate("POST", "/secret?op=APPEND"), chunked)
	u.chunk("more")
	c.waitForLength("/secret", 11)
	u.chunk("uncommitted")
	bob.script(`
		GET /secret?op=OPEN&data=true => 403
		GET /secret?op=GETFILECHECKSUM&data=true => 403
		POST /secret?op=APPEND&data=true => 403
		PUT /secret?op=SETPERMISSION&permission=666 => 403
		PUT /secret?op=SETTIMES&modificationtime=5 => 403`)
	u.chunk("")
	if u.status() != http.StatusOK {
		c.t.Error("the append failed")
	}

	// The server's session holds a file that is deleted while it is open, but only for who deleted it.
	c.script(`PUT /private/held?op=CREATE&permission=666 => 201`)
	id := decode[struct{ FileStatus struct{ FileID int } }](c, "/private/held?op=GETFILESTATUS").FileStatus.FileID
	c.beginUpload("POST", c.locate("POST", "/private/held?op=APPEND"), chunked).chunk("x")
	c.waitForLength("/private/held", 1)
	c.url = bob.url
	c.script(`DELETE /private/held?op=DELETE => 200 true`)
	bob.script(fmt.Sprintf(`POST /?op=APPEND&data=true&fileid=%d => 403 AccessControlException`, id))
}

func tokensEnd(c caller) {
	brief := c.withToken("--expires", "1ms")
	c.WaitFor("a token to expire", func() bool { return brief.do("GET", "/?op=GETHOMEDIRECTORY", "").status == http.StatusUnauthorized })

	// Under dfs up the server is the cluster's owner, so this fails only if commits carry the token.
	doomed := c.withToken()
	u := doomed.beginUpload("POST", doomed.locate("POST", "/open?op=APPEND"), chunked)
	u.chunk("1")
	c.waitForLength("/open", 6)
	c.Run("dfs", "token", "revoke", doomed.token)
	u.chunk("2")
	u.chunk("")
	if u.status() != http.StatusUnauthorized {
		c.t.Error("an upload outlasted its token")
	}
	doomed.script(`GET /open?op=OPEN => 401`)
	c.script(`
		POST /open?op=APPEND 3 => 200
		GET /open?op=OPEN => 200 3 !2`)
}

func hadoopsForm(c caller) {
	c = c.withToken()
	wrapped := decode[struct{ Token struct{ URLString string } }](c, "/?op=GETDELEGATIONTOKEN").Token.URLString
	c.token = ""
	c.script(strings.ReplaceAll(`
		GET /open?op=OPEN&delegation=TOKEN_ => 200 open
		PUT /?op=RENEWDELEGATIONTOKEN&token=TOKEN_ => 200 "long":
		PUT /?op=CANCELDELEGATIONTOKEN&token=TOKEN_ => 200
		GET /open?op=OPEN&delegation=TOKEN_ => 403 "exception":"InvalidToken" revoked`, "TOKEN_", wrapped))
}

func serversClient(c caller) {
	config, err := client.LoadConfig(c.ClientFile())
	c.must(err)
	config.BearersOnly = true
	dfs, err := client.New(config)
	c.must(err)
	defer dfs.Close()
	use := func(ctx context.Context) []error {
		_, read := dfs.ReadFile(ctx, "/secret")
		_, fsck := dfs.Fsck(ctx, "/private", true, func(*rpc.FileHealth) error { return nil })
		return []error{read, fsck, dfs.MkdirAll(ctx, "/made", 0o755)}
	}
	ctx := c.t.Context()
	for _, err := range append(use(ctx), use(client.WithCaller(ctx, &rpc.Caller{Admin: true}))...) {
		if rpc.CodeOf(err) != rpc.Code_UNAUTHENTICATED {
			c.t.Errorf("without a token: %v", err)
		}
	}
	ctx = client.WithCaller(ctx, &rpc.Caller{Token: &c.token})
	c.must(errors.Join(use(ctx)...))
	_, issue := dfs.Trust().IssueToken(ctx, &rpc.InviteRequest{Lifetime: 1e9})
	_, checkpoint := dfs.Admin().Checkpoint(ctx, &rpc.Empty{})
	if rpc.CodeOf(issue) != rpc.Code_ACCESS_DENIED || rpc.CodeOf(checkpoint) != rpc.Code_ACCESS_DENIED {
		c.t.Errorf("it acts as an admin: %v, %v", issue, checkpoint)
	}
}

func tokenCommand(c caller) {
	roots := strings.TrimSpace(c.Shell(`dfs token ls | awk '$3 == "admin" {print $1; exit}'`))
	c.ShellAs(cluster.Nobody, `
		refused() { if "$@" 2> /dev/null; then echo "$* succeeded"; exit 1; fi; }
		dfs token > /dev/null
		[ "$(dfs token ls | awk 'NR > 1 {print $2, $3}')" = "nobody user" ]
		refused dfs token --user daemon
		refused dfs token revoke `+roots+`
		dfs token revoke $(dfs token ls | awk 'NR > 1 {print $1}')
		dfs token | dfs token revoke -
		[ $(dfs token ls | wc -l) = 1 ]`)
	c.script(`$ dfs token --hadoop file --service ns && [ $(stat -c %a file) = 600 ] && grep -qa ha-webhdfs:ns file && grep -qaF ` + strings.TrimPrefix(c.url, "http://") + ` file`)
	for _, flags := range []string{"--expires 2y", "--expires 400d", "--uid 5", "--user root", "--user nosuchuser", "--service x", "--hadoop logs", "--hadoop none/f", "ca", "revoke x"} {
		if result := c.TryShell("dfs token " + flags); result.Status != 1 || result.Stdout != "" {
			c.t.Errorf("dfs token %s: %+v", flags, result)
		}
	}
}

func TestAClusterOfSeveralMachinesUsesHTTPS(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	c.Shell("dfs init --dir nn --name nn1 --admin-dir admin --address " + cluster.FreeAddress(t))
	c.Spawn("nn", "namenode", "nn").WaitForLog("msg=serving")
	c.Shell("dfs invite datanode --cluster admin | dfs join --dir dn --name dn1 --address " + cluster.FreeAddress(t))
	c.Spawn("dn", "datanode", "dn").WaitForLog("msg=serving")
	c.Shell(`
		export DFS_CLUSTER=$PWD/admin
		until dfs status --json | grep -q '"live"'; do sleep 0.1; done
		url=$(dfs status --json | grep -om 1 'https://[^"]*')/webhdfs/v1
		token=$(dfs token)
		dfs token ca > ca.pem
		call() { curl -fsSL --proto-redir =https --cacert ca.pem -H "Authorization: Bearer $token" "$@"; }
		call -T ca.pem "$url/f?op=CREATE"
		call "$url/f?op=OPEN" | cmp ca.pem
		[ "$(curl -s -o /dev/null -w '%{http_code}' "${url/https/http}/f?op=GETFILESTATUS")" != 401 ]`)
}
