package hdfs

import (
	"cmp"
	"fmt"
	"path"

	"google.golang.org/protobuf/proto"

	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

// protocols has every call that the gateway answers. Any other gets RpcNoSuchMethodException. Clients
// take that for an older HDFS, and go on without erasure coding, storage policies and the like.
var protocols = map[string]map[string]method{
	"org.apache.hadoop.hdfs.protocol.ClientProtocol": {
		"getFileInfo":        query((*call).status),
		"getFileLinkInfo":    query((*call).linkStatus),
		"getLocatedFileInfo": query((*call).locatedStatus),
		"getLinkTarget":      query((*call).linkTarget),
		"getListing":         query((*call).list),
		"getBlockLocations":  query((*call).locate),
		"getEnclosingRoot":   query((*call).enclosingRoot),
		"checkAccess":        query((*call).checkAccess),

		"mkdirs":        change((*call).mkdirs),
		"rename":        change((*call).rename),
		"rename2":       change((*call).renameWithOptions),
		"delete":        change((*call).delete),
		"createSymlink": change((*call).symlink),

		"create":                 change((*call).create),
		"append":                 change((*call).append),
		"addBlock":               change((*call).addBlock),
		"abandonBlock":           change(nothing),
		"updateBlockForPipeline": change((*call).renewBlock),
		"getAdditionalDatanode":  change((*call).addNode),
		"updatePipeline":         change(nothing),
		"fsync":                  change((*call).sync),
		"complete":               change((*call).complete),
		"renewLease":             query((*call).renewLease),
		"recoverLease":           change((*call).recoverLease),
		"isFileClosed":           query((*call).isClosed),
		"truncate":               change((*call).truncate),
		"concat":                 change((*call).concat),

		"setReplication": change((*call).setReplication),
		"setPermission":  change((*call).setPermission),
		"setOwner":       change((*call).setOwner),
		"setTimes":       change((*call).setTimes),
		"getXAttrs":      query((*call).getXattrs),
		"listXAttrs":     query((*call).listXattrs),
		"setXAttr":       change((*call).setXattr),
		"removeXAttr":    change((*call).removeXattr),

		"getAclStatus":     query((*call).aclStatus),
		"setAcl":           changeACL(hadoop.SetACL),
		"modifyAclEntries": changeACL(hadoop.ModifyACLEntries),
		"removeAclEntries": changeACL(hadoop.RemoveACLEntries),
		"removeDefaultAcl": changeACL(hadoop.RemoveDefaultACL),
		"removeAcl":        changeACL(hadoop.RemoveACL),

		"getContentSummary":     query((*call).contentSummary),
		"getQuotaUsage":         query((*call).quotaUsage),
		"setQuota":              change((*call).setQuota),
		"getFsStats":            query((*call).space),
		"getServerDefaults":     query((*call).defaults),
		"getPreferredBlockSize": query((*call).blockSize),
		"setSafeMode":           query((*call).safeMode),

		"allowSnapshot":              query((*call).allowSnapshot),
		"createSnapshot":             change((*call).createSnapshot),
		"renameSnapshot":             change((*call).renameSnapshot),
		"deleteSnapshot":             change((*call).deleteSnapshot),
		"getSnapshotListing":         query((*call).listSnapshots),
		"getSnapshottableDirListing": query((*call).listSnapshotted),
		"getSnapshotDiffReport":      query((*call).snapshotDiff),

		// An empty reply says that there is no such thing. A coded file must show as a plain one, or Java would stripe it.
		"getDelegationToken":     query(nothing),
		"getEZForPath":           query(nothing),
		"getErasureCodingPolicy": query(nothing),
		// Every answer is up to date, and the gateway has verified each block that it sent.
		"msync":           query(nothing),
		"reportBadBlocks": query(nothing),
	},
	"org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol": {
		"getReplicaVisibleLength": query((*call).visibleLength),
	},
}

// method answers one kind of call.
type method struct {
	run     func(*call) (proto.Message, error)
	changes bool // for dfs top
}

// request is a pointer to a message.
type request[M any] interface {
	*M
	proto.Message
}

func query[M any, Request request[M], Reply proto.Message](handle func(*call, Request) (Reply, error)) method {
	return method{run: func(c *call) (proto.Message, error) {
		request := Request(new(M))
		if err := c.frame.Take(request); err != nil {
			return nil, rpc.Errorf(rpc.Code_INVALID, "the request cannot be read: %v", err)
		}
		return handle(c, request)
	}}
}

func change[M any, Request request[M], Reply proto.Message](handle func(*call, Request) (Reply, error)) method {
	return method{run: query(handle).run, changes: true}
}

// nothing answers a call that needs nothing done.
func nothing(*call, *wire.Empty) (*wire.Empty, error) { return done(nil) }

func done(err error) (*wire.Empty, error) { return new(wire.Empty), err }

func boolean(result bool, err error) (*wire.BoolReply, error) {
	return &wire.BoolReply{Result: &result}, err
}

func findMethod(named *wire.Method) (method, error) {
	methods, known := protocols[named.GetProtocol()]
	if !known {
		message := fmt.Sprintf("Unknown protocol: %.100s", named.GetProtocol())
		return method{}, &exception{"org.apache.hadoop.ipc.RpcNoSuchProtocolException", message, wire.ReplyHeader_NO_SUCH_PROTOCOL}
	}
	found, known := methods[named.GetName()]
	if !known {
		message := fmt.Sprintf("Unknown method %.100s called on %s protocol: dfs does not have it", named.GetName(), named.GetProtocol())
		return method{}, &exception{"org.apache.hadoop.ipc.RpcNoSuchMethodException", message, wire.ReplyHeader_NO_SUCH_METHOD}
	}
	return found, nil
}

// path returns the cluster's path for one that the program has sent. The first is the subject of the call's errors.
// The gateway has no working directory, so a relative path starts at the root.
func (c *call) path(sent string) string {
	c.subject = cmp.Or(c.subject, sent)
	if sent == "" { // which the client refuses
		return ""
	}
	return path.Clean("/" + hadoop.UnescapeName(sent))
}
