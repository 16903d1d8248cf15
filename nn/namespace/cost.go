package namespace

import (
	"math"
	"math/bits"

	"dfs/internal/settings"
	"dfs/rpc"
)

// cost is what quotas count of some files. Arithmetic wraps, so a cost can also be a difference.
type cost struct {
	bytes, files uint64
	raw          uint64 // the bytes on disk, with replicas or parity
}

func (k *cost) code(c *codec) {
	number(c, &k.bytes)
	number(c, &k.files)
	number(c, &k.raw)
}

func (k cost) plus(o cost) cost    { return cost{k.bytes + o.bytes, k.files + o.files, k.raw + o.raw} }
func (k cost) times(n uint64) cost { return cost{k.bytes * n, k.files * n, k.raw * n} }
func (k cost) negated() cost       { return k.times(math.MaxUint64) }

// ownCost returns the cost of a tree's files.
func (u usage) ownCost() cost { return cost{u.bytes, u.files, u.rawBytes} }

// cost returns all that counts toward a tree's quota.
func (u usage) cost() cost { return u.ownCost().plus(u.kept) }

// defaultReplicas is how many bytes of disk a byte of a quota pays for.
func (s *State) defaultReplicas() uint64 { return uint64(setting(&s.header, settings.Replication)) }

// quotaBytes returns the bytes that a cost takes of a quota.
func (s *State) quotaBytes(k cost) uint64 {
	if s.level < 2 {
		return k.bytes
	}
	return max(k.bytes, (k.raw+s.defaultReplicas()-1)/s.defaultReplicas())
}

// rawLimit returns the bytes of disk that so many bytes of a quota pay for.
func (s *State) rawLimit(limit uint64) uint64 {
	if high, low := bits.Mul64(limit, s.defaultReplicas()); high == 0 && s.level >= 2 {
		return low
	}
	return math.MaxUint64
}

func (s *State) exportCost(k cost) *rpc.Amount {
	return &rpc.Amount{Files: k.files, Bytes: s.quotaBytes(k)}
}

// addCost adds to a row that is a cost. A cost of zero has no row.
func (e *env) addCost(in table, k key, change cost) {
	var sum cost
	e.getRow(in, k, &sum)
	sum = sum.plus(change)
	if sum == (cost{}) {
		e.tables[in].Delete(k)
	} else {
		e.setRow(in, k, &sum)
	}
}
