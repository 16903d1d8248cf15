package store

import "dfs/rpc"

// replica is what a volume holds under a name, at one moment.
type replica struct {
	volume *volume // nil if no disk has it
	key    Key
	entry
	length uint32
	run    run // from the chunk that was asked about; empty if no run has it
}

func (v *volume) lookup(key Key, offset uint32) replica {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, known := v.index.entries[key]
	if !known || e.state == rpc.Replica_GONE || !v.hasReplicas() {
		return replica{key: key, entry: entry{state: rpc.Replica_GONE}}
	}
	runs := v.index.runs(key, &e)
	found := replica{volume: v, key: key, entry: e, length: lengthOf(runs)}
	if i := runAfter(runs, offset); i < len(runs) && runs[i].offset <= offset {
		found.run = runs[i].from(floorChunk(offset))
	}
	return found
}

// better chooses between two disks' replicas of one name, as after a failed disk
// has come back. Whole replicas agree in their bytes, and so do shards of one length;
// of other shards, the newer is right. An empty one is what a crash left of a copy.
func (r replica) better(other replica) bool {
	agree := r.key.Shard == 0 || r.length == other.length || min(r.length, other.length) == 0
	switch {
	case r.volume == nil || other.volume == nil:
		return r.volume != nil
	case agree && r.state != other.state:
		return r.state == rpc.Replica_GOOD
	case agree && r.length != other.length:
		return r.length > other.length
	}
	return r.serial > other.serial
}

func (s *Store) lookup(key Key, offset uint32) replica {
	best := replica{key: key, entry: entry{state: rpc.Replica_GONE}}
	for _, v := range s.all() {
		if found := v.lookup(key, offset); found.better(best) {
			best = found
		}
	}
	return best
}
