package namespace

import (
	"bytes"
	"cmp"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).create) }

func (t *txn) create(request *rpc.Create) *rpc.Error {
	mode := request.GetMode() & (typeMask | permissionMask)
	if mode&typeMask == 0 {
		mode |= typeRegular
	}
	if err := t.checkNewInode(mode, request); err != nil {
		return err
	}
	if request.GetUnnamed() {
		return t.createUnnamed(mode, request)
	}

	opens := mode&typeMask == typeRegular && !request.GetExclusive()
	ensures := mode&typeMask == typeDirectory && request.GetParents() && !request.GetExclusive()
	var how walkMode
	if opens {
		how = modeOf(request.GetRef())
	} else if ensures {
		how = followLast
	}
	if request.GetParents() {
		how |= allowMissing
	}
	p, err := t.paths.walk(request.GetRef(), how)
	switch {
	case err != nil:
		return err
	case p.node == nil:
		return t.createAt(p, mode, request)
	case opens && p.node.isDir():
		return p.node.mustBeRegular()
	case opens:
		return t.openInode(request.GetRef(), p.node, access.Rights(request.GetAccess()), 0, 0)
	case ensures && p.node.isDir():
		t.reply.Attr = t.attr(p.node)
		return nil
	}
	return errExists(p.name)
}

func (t *txn) checkNewInode(mode uint32, request *rpc.Create) *rpc.Error {
	target := request.GetTarget()
	switch mode & typeMask {
	case typeRegular, typeDirectory:
		return t.checkPolicy(uint64(request.GetReplication()), request.GetBlockSize())
	case typeSymlink:
		if len(target) == 0 {
			return rpc.ErrNoSuchName("")
		} else if len(target) > maxTarget {
			return rpc.Errorf(rpc.Code_NAME_TOO_LONG, "a symbolic link holds %d bytes at most", maxTarget)
		} else if bytes.IndexByte(target, 0) >= 0 {
			return rpc.Errorf(rpc.Code_INVALID, "a symbolic link cannot hold a NUL")
		}
	case typeBlock, typeCharacter:
		return t.caller.requireDevices()
	case typeFIFO, typeSocket:
	default:
		return rpc.Errorf(rpc.Code_INVALID, "mode %o is of no known type", mode)
	}
	return nil
}

// checkNewName checks that the caller may add a free name, for an inode with the given levels.
// Quotas must allow one more file, together with some other changes.
func (t *txn) checkNewName(p place, levels int, more ...usageChange) *rpc.Error {
	if err := t.checkAdd(p, levels); err != nil {
		return err
	}
	if err := p.dir.checkRoom(); err != nil {
		return err
	}
	// A quota of files does not count directories, but refuses them when it is full.
	return t.quotas.check(append(more, usageChange{p.dir, usage{files: 1}})...)
}

func (t *txn) createAt(p place, mode uint32, request *rpc.Create) *rpc.Error {
	levels, parentMode := 0, uint32(typeDirectory|0o777)
	forParents := &rpc.Create{Umask: 0o022}
	if mode&typeMask == typeDirectory {
		levels, parentMode, forParents.Umask = 1, mode|0o300, request.GetUmask()&^0o300
	}
	if err := t.checkNewName(p, levels); err != nil {
		return err
	}
	dir, chain := p.dir, make([]*inode, 0, len(p.missing)+1)
	for range p.missing {
		dir = t.newChild(dir, parentMode, forParents)
		chain = append(chain, dir)
	}
	n := t.newChild(dir, mode, request)
	t.tree.attachChain(p.dir, append(p.missing, p.name), append(chain, n))
	t.inodes.touch(p.dir)
	t.replyDirectories(p.dir)
	t.replyCreated(n, request)
	return nil
}

func (t *txn) createUnnamed(mode uint32, request *rpc.Create) *rpc.Error {
	dir, err := t.paths.resolvePresent(request.Ref)
	switch {
	case err != nil:
		return err
	case !dir.isDir():
		return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "an unnamed file must be made in a directory")
	case mode&typeMask != typeRegular:
		return rpc.Errorf(rpc.Code_INVALID, "only a regular file can be unnamed")
	}
	if err := t.checkAdd(place{dir: dir}, 0); err != nil {
		return err
	}
	n := t.newChild(dir, mode, request)
	n.overwriteWhileHeld = t.tree.inheritsOverwrite(parent{dir: dir.id}, 0)
	t.holds.add(n)
	t.replyCreated(n, request)
	return nil
}

// newChild makes an inode with what it inherits from a directory.
func (t *txn) newChild(dir *inode, mode uint32, request *rpc.Create) *inode {
	made := t.caller.NewFile(dir.File, mode, request.GetUmask())
	if t.level >= 2 && access.HasHarmlessSetgid(mode) {
		made.Mode |= setgid
	}
	n := t.inodes.create(made.Mode, made.UID, made.GID)
	n.File = made
	switch n.kind() {
	case typeRegular:
		n.policy = t.effectivePolicy(dir).overridden(request)
	case typeDirectory:
		n.policy = dir.overridden(request)
	case typeSymlink:
		n.Mode, n.target = typeSymlink|0o777, string(request.Target)
	case typeBlock, typeCharacter:
		n.device = request.Device
	}
	return n
}

func (t *txn) replyCreated(n *inode, request *rpc.Create) {
	t.reply.Created = true
	if request.GetLease() && n.isRegular() {
		t.offerLease(n, nil)
	} else {
		t.reply.Attr = t.attr(n)
	}
}

// checkAdd checks that the caller may put a name at a place. levels is that of the inode that gets the name.
func (t *txn) checkAdd(p place, levels int) *rpc.Error {
	if p.dir.snapshot != 0 {
		return errReadOnly()
	}
	if err := cmp.Or(t.tree.mustBeLive(p.dir), p.dir.mustBeMutable()); err != nil {
		return err
	}
	if err := t.caller.require(p.dir, access.Write|access.Search); err != nil {
		return err
	}
	if p.slash && levels == 0 {
		return errNotDirectory(p.name)
	}
	if _, depth := t.tree.top(p.dir); depth+len(p.missing)+levels > maxDepth {
		return rpc.Errorf(rpc.Code_NAME_TOO_LONG, "%q would make more than %d levels of directories", p.name, maxDepth)
	}
	return nil
}
