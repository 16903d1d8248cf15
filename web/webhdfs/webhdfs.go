// Package webhdfs serves Hadoop's WebHDFS protocol, as Hadoop's own client
// expects it. docs/webhdfs.md lists the operations, and where they differ from HDFS.
// This package parses requests and writes replies. Their meaning is in gateway and gateway/hadoop.
//
// Every request needs a token. A file's bytes move only through datanodes, and no
// reply is held whole in memory. If a reply fails after it has begun, the connection
// is aborted, so that the peer cannot mistake it for a complete reply.
package webhdfs

import (
	"bufio"
	"context"
	"net/http"
	"path"
	"strings"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/rpc"
	"dfs/web"
)

// Prefix is where the protocol is served.
const Prefix = "/webhdfs/v1"

// Register adds the protocol to a server.
func Register(server *web.Server) {
	handler := func(w http.ResponseWriter, r *http.Request) { serve(server, w, r) }
	server.Mux.HandleFunc(Prefix, handler)
	server.Mux.HandleFunc(Prefix+"/", handler)
}

type operation struct {
	method string
	run    func(*request) error
}

func get(run func(*request) error) operation  { return operation{http.MethodGet, run} }
func put(run func(*request) error) operation  { return operation{http.MethodPut, run} }
func post(run func(*request) error) operation { return operation{http.MethodPost, run} }

func unsupported(why string) func(*request) error {
	return func(r *request) error { return rpc.Errorf(rpc.Code_UNSUPPORTED, "%s is not supported: %s", r.op, why) }
}

var (
	noPolicies = unsupported("dfs has one kind of storage")
	allEnabled = unsupported("every erasure coding policy is always enabled")
)

var operations = map[string]operation{
	"OPEN":            get((*request).open),
	"CREATE":          put((*request).create),
	"APPEND":          post((*request).append),
	"GETFILECHECKSUM": get((*request).checksum),
	"TRUNCATE":        post((*request).truncate),
	"CONCAT":          post((*request).concat),

	"MKDIRS":        put((*request).mkdirs),
	"CREATESYMLINK": put((*request).symlink),
	"RENAME":        put((*request).rename),
	"DELETE":        {http.MethodDelete, (*request).delete},

	"GETFILESTATUS":         get((*request).fileStatus),
	"GETFILELINKSTATUS":     get((*request).linkStatus),
	"GETLINKTARGET":         get((*request).linkTarget),
	"LISTSTATUS":            get((*request).list),
	"LISTSTATUS_BATCH":      get((*request).listBatch),
	"GETFILEBLOCKLOCATIONS": get((*request).blockLocations),
	"GET_BLOCK_LOCATIONS":   get((*request).locatedBlocks),

	"CHECKACCESS":    get((*request).checkAccess),
	"SETOWNER":       put((*request).setOwner),
	"SETPERMISSION":  put((*request).setPermission),
	"SETTIMES":       put((*request).setTimes),
	"SETREPLICATION": put((*request).setReplication),

	"GETACLSTATUS":     get((*request).aclStatus),
	"SETACL":           put(changeACL(hadoop.SetACL)),
	"MODIFYACLENTRIES": put(changeACL(hadoop.ModifyACLEntries)),
	"REMOVEACLENTRIES": put(changeACL(hadoop.RemoveACLEntries)),
	"REMOVEDEFAULTACL": put(changeACL(hadoop.RemoveDefaultACL)),
	"REMOVEACL":        put(changeACL(hadoop.RemoveACL)),

	"GETXATTRS":   get((*request).getXattrs),
	"LISTXATTRS":  get((*request).listXattrs),
	"SETXATTR":    put((*request).setXattr),
	"REMOVEXATTR": put((*request).removeXattr),

	"GETCONTENTSUMMARY": get((*request).contentSummary),
	"GETQUOTAUSAGE":     get((*request).quotaUsage),
	"SETQUOTA":          put((*request).setQuota),
	"GETSTATUS":         get((*request).space),
	"GETSERVERDEFAULTS": get((*request).serverDefaults),
	"GETHOMEDIRECTORY":  get((*request).home),
	"GETTRASHROOT":      get((*request).trashRoot),
	"GETTRASHROOTS":     get((*request).trashRoots),

	"GETECPOLICY":   get((*request).getCoding),
	"SETECPOLICY":   put((*request).setCoding),
	"UNSETECPOLICY": post((*request).unsetCoding),
	"GETECPOLICIES": get((*request).listCodings),
	"GETECCODECS":   get((*request).listCodecs),

	"ALLOWSNAPSHOT":                 put((*request).allowSnapshot),
	"CREATESNAPSHOT":                put((*request).createSnapshot),
	"RENAMESNAPSHOT":                put((*request).renameSnapshot),
	"DELETESNAPSHOT":                {http.MethodDelete, (*request).deleteSnapshot},
	"GETSNAPSHOTLIST":               get((*request).listSnapshots),
	"GETSNAPSHOTTABLEDIRECTORYLIST": get((*request).listSnapshotted),
	"GETSNAPSHOTDIFF":               get((*request).snapshotDiff),

	"GETDELEGATIONTOKEN":    get((*request).getToken),
	"RENEWDELEGATIONTOKEN":  put((*request).renewToken),
	"CANCELDELEGATIONTOKEN": put((*request).cancelToken),

	"GETSNAPSHOTDIFFLISTING": get(unsupported("use GETSNAPSHOTDIFF")), // as Hadoop's client then does
	"DISALLOWSNAPSHOT":       put(unsupported("every directory can have snapshots")),
	"GETALLSTORAGEPOLICY":    get(noPolicies),
	"GETSTORAGEPOLICY":       get(noPolicies),
	"SETSTORAGEPOLICY":       put(noPolicies),
	"UNSETSTORAGEPOLICY":     post(noPolicies),
	"SATISFYSTORAGEPOLICY":   put(noPolicies),
	"SETQUOTABYSTORAGETYPE":  put(noPolicies),
	"ENABLEECPOLICY":         put(allEnabled),
	"DISABLEECPOLICY":        put(allEnabled),
}

// request is one call of the protocol.
type request struct {
	params
	server *web.Server
	dfs    *client.Client
	http   *http.Request
	writer http.ResponseWriter
	path   string // absolute and clean

	// Set by authenticate.
	ctx    context.Context
	token  string
	bearer *rpc.Credential
	fs     *hadoop.FileSystem

	out   *bufio.Writer // holds the start of a reply in JSON, which an error can still replace
	begun bool          // some of the reply has been sent
}

func serve(server *web.Server, w http.ResponseWriter, in *http.Request) {
	r := &request{server: server, dfs: server.Client, http: in, writer: w}
	r.path = path.Clean("/" + hadoop.UnescapeName(strings.TrimPrefix(in.URL.Path, Prefix)))
	if err := r.run(); err != nil {
		r.fail(err)
	}
}

func (r *request) run() (err error) {
	if r.params, err = parseParams(r.http.URL.RawQuery); err != nil {
		return err
	}
	if err := r.authenticate(); err != nil {
		return err
	}
	operation, known := operations[r.op]
	switch {
	case !known:
		return errBadValue("op", r.op, "an operation, such as LISTSTATUS")
	case operation.method != r.http.Method:
		return rpc.Errorf(rpc.Code_INVALID, "%s needs the method %s, not %s", r.op, operation.method, r.http.Method)
	}
	if err := operation.run(r); err != nil || r.out == nil {
		return err
	}
	return r.out.Flush()
}
