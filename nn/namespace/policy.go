package namespace

import (
	"cmp"

	"dfs/internal/settings"
	"dfs/rpc"
)

// policy is how a file's blocks are to be stored. A directory's policy is what its new entries
// get, and there a zero stands for the cluster's setting.
type policy struct {
	replication uint32
	blockSize   uint64
	coding      coding
}

// coding is an rpc.Coding. Its zero means replicas.
type coding struct{ data, parity uint8 }

func (p *policy) code(c *codec, usualBlocks, coded bool) {
	number(c, &p.replication)
	if !usualBlocks {
		number(c, &p.blockSize)
	} else if c.reading {
		p.blockSize = usualBlockSize
	}
	if coded {
		p.coding.code(c)
	}
}

func (k *coding) code(c *codec) {
	number(c, &k.data)
	number(c, &k.parity)
}

func (k coding) export() *rpc.Coding {
	if k.data == 0 {
		return nil
	}
	return &rpc.Coding{Data: uint32(k.data), Parity: uint32(k.parity)}
}

func parseCoding(name string) (coding, *rpc.Error) {
	parsed, err := rpc.ParseCoding(name)
	return coding{uint8(parsed.GetData()), uint8(parsed.GetParity())}, rpc.AsError(err)
}

// rawBytes returns the disk space that so many bytes are meant to take.
func (p policy) rawBytes(stored uint64) uint64 {
	if k := p.coding; k.data != 0 {
		return stored * uint64(k.data+k.parity) / uint64(k.data)
	}
	return stored * uint64(p.replication)
}

// storedIn is the inverse of rawBytes, rounded down.
func (p policy) storedIn(raw uint64) uint64 {
	if k := p.coding; k.data != 0 {
		return raw / uint64(k.data+k.parity) * uint64(k.data)
	}
	return raw / uint64(max(p.replication, 1))
}

// tolerance returns how many nodes a block may lose.
func (p policy) tolerance() uint32 {
	if p.coding.data != 0 {
		return uint32(p.coding.parity)
	}
	return p.replication - 1
}

func (p policy) overridden(request *rpc.Create) policy {
	return policy{cmp.Or(request.GetReplication(), p.replication), cmp.Or(request.GetBlockSize(), p.blockSize), p.coding}
}

// withDefaults fills in the zeros of a policy.
func (s *State) withDefaults(p policy) policy {
	if p.replication == 0 {
		p.replication = uint32(setting(&s.header, settings.Replication))
	}
	if p.blockSize == 0 {
		p.blockSize = uint64(setting(&s.header, settings.BlockSize))
	}
	return p
}

// effectivePolicy returns a file's policy, or the one that a directory gives new files.
func (s *State) effectivePolicy(n *inode) policy {
	p := s.withDefaults(n.policy)
	if n.isDir() {
		p.replication = min(p.replication, uint32(setting(&s.header, settings.MaxReplication)))
	}
	return p
}

// checkPolicy refuses values that are out of bounds. Zeros pass.
func (s *State) checkPolicy(replication, blockSize uint64) *rpc.Error {
	if most := uint64(setting(&s.header, settings.MaxReplication)); replication > most {
		return rpc.Errorf(rpc.Code_INVALID, "replication %d is more than max_replication, which is %d", replication, most)
	}
	if blockSize != 0 && !isBlockSize(blockSize) {
		return rpc.Errorf(rpc.Code_INVALID, "block_size: %d is not %s", blockSize, blockSizes)
	}
	return nil
}

// setPolicy changes the policy of a directory, or of a file and its blocks.
func (t *txn) setPolicy(n *inode, p policy) {
	t.inodes.touchCtime(n)
	if n.isDir() {
		n.policy = p
		return
	}
	before := n.usagePerName()
	n.policy = t.withDefaults(p)
	t.tree.chargeChange(n, before)
	t.jobs.start(policyJob, n.id, 0)
}

// applyPolicy is the job that gives a file's policy to its blocks, from an offset on. A block
// belongs to the file alone if this step has visited all of its references. Any other block may
// be shared, so it is only made safer. It gets the exact policy when the policy is set again, or
// when a snapshot of the file is deleted.
func (t *txn) applyPolicy(id uint64, offset *uint64) (done bool) {
	file := t.inodes.get(id)
	if file == nil {
		return true
	}
	var visited []uint64
	own := map[uint64]uint64{}
	if l := t.leases.of(id); l != nil {
		for _, g := range l.grants {
			if g.counted {
				visited = append(visited, g.block)
				own[g.block]++
			}
		}
	}
	done = true
	for p, shared := range t.extents.walk(file.pieces, *offset) {
		done = t.spend()
		if !done {
			break
		}
		visited, *offset = append(visited, p.id), p.end()
		if !shared {
			own[p.id]++
		}
	}
	for _, id := range visited {
		if b := t.blocks.get(id); own[id] == b.refs {
			t.blocks.setTarget(b, file.policy)
		} else {
			t.blocks.raiseTarget(b, file.policy)
		}
	}
	return done
}
