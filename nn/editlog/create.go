package editlog

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// Create makes the log of a new cluster, with this member as its one voter. It
// fails with EXISTS if the folder holds a log.
func Create(config Config) error {
	config = config.withDefaults()
	contents, err := config.found(store.Header{}, store.Remains{})
	if err != nil {
		return err
	}
	return config.folder().Create(contents)
}

// Join makes the folder of a member that gets the log from a leader: one that
// AddMember names, before or after, or one whose folder was lost. It fails with
// EXISTS if the folder holds a log.
func Join(config Config) error {
	config = config.withDefaults()
	return config.folder().Create(config.blank(store.State{}))
}

// Rejoin is Join for a folder that may hold a log, which is kept under another name.
func Rejoin(config Config) error {
	_, err := config.withDefaults().replaceWithBlank(store.State{})
	return err
}

// Discard has a stopped member take an image from the leader when it next runs. It
// stays the same member. Its log is kept in the folder whose name is returned.
func Discard(config Config) (old string, err error) {
	config = config.withDefaults()
	state, _ := config.folder().LastState() // without one, it joins afresh
	return config.replaceWithBlank(state)
}

// Rebuild makes a one-voter log from what Backup wrote, or from one of a
// checkpoint node's dated images. It fails with EXISTS if the folder holds a log.
// The edits, if any, follow what it restores.
func Rebuild(config Config, backup io.Reader, edits ...[]byte) error {
	config = config.withDefaults()
	if err := config.folder().RequireEmpty(); err != nil {
		return err
	}
	if err := config.rebuild(store.Remains{Image: backup}, edits); err != nil {
		return fmt.Errorf("cannot rebuild %s from this backup: %w", config.Dir, err)
	}
	return nil
}

// Salvage makes a one-voter log from all that is in a stopped member's folder: a
// checkpoint node's, or the survivor's of a lost quorum. From may be config.Dir,
// which is then kept under another name. A damaged log is taken up to the damage.
// The edits, if any, follow what it restores.
func Salvage(config Config, from string, edits ...[]byte) error {
	config = config.withDefaults()
	source := Config{FS: config.FS, Dir: from}.withDefaults().folder()
	if source.Dir != config.Dir {
		if err := config.folder().RequireEmpty(); err != nil {
			return err
		}
	}
	return source.Salvage(func(remains store.Remains) error { return config.rebuild(remains, edits) })
}

func (c Config) rebuild(remains store.Remains, edits [][]byte) error {
	old, err := c.folder().Replace(remains.Image, func(image store.Header) (store.Contents, error) {
		for _, edit := range edits {
			index, term := image.Index+uint64(len(remains.Entries))+1, max(image.Term, remains.Term)+1
			data := append(binary.AppendUvarint(nil, uint64(len(edit))), edit...)
			remains.Entries = append(remains.Entries, &raftpb.Entry{Index: &index, Term: &term, Type: new(raftpb.EntryNormal), Data: data})
		}
		return c.found(image, remains)
	})
	if old != "" {
		c.Logger.Info("the old edit log is kept", "folder", old)
	}
	if err == nil && remains.Damage != nil {
		c.Logger.Warn("the changes after this damage are lost", "damage", remains.Damage)
	}
	return err
}

// found returns a log with a new identity, which members of the old one cannot
// disturb. It commits what remains, and then makes this member the only one.
func (c Config) found(image store.Header, remains store.Remains) (store.Contents, error) {
	self := &rpc.Member{Id: newID(), Name: c.Name, Endpoint: c.Endpoint, Voter: true}
	index, term := image.Index+uint64(len(remains.Entries))+1, max(image.Term, remains.Term)+1
	data, err := encodeMembership(membership{self})
	entry := &raftpb.Entry{Index: &index, Term: &term, Type: new(raftpb.EntryConfChange), Data: data}
	return store.Contents{
		State:   store.State{Log: newID(), Member: self.Id, Term: term, Commit: index},
		Entries: append(remains.Entries, entry),
		Room:    c.limits.segment / 8,
	}, cmp.Or(checkName(c.Name), err)
}

// blank returns a log that has no entries, and knows that it should have.
func (c Config) blank(old store.State) store.Contents {
	return store.Contents{
		State: store.State{Log: old.Log, Member: old.Member, Term: old.Term, Vote: old.Vote, Doubt: store.Lost, Dispensable: 1},
		Room:  c.limits.segment / 8,
	}
}

func (c Config) replaceWithBlank(state store.State) (old string, err error) {
	return c.folder().Replace(nil, func(store.Header) (store.Contents, error) { return c.blank(state), nil })
}

// startOver replaces a damaged log with a blank one, if the other members can
// refill it. Otherwise it returns the refusal to start.
func (c Config) startOver(damage error) error {
	state, ok := c.folder().LastState()
	if !ok || state.Dispensable == 0 {
		return fmt.Errorf("%w; nothing was changed: restore the edit log from another namenode, a checkpoint node "+
			"or a backup, or salvage this one up to the damage", damage)
	}
	old, err := c.replaceWithBlank(state)
	if err != nil {
		return fmt.Errorf("%w, and it could not be replaced: %w", damage, err)
	}
	c.Logger.Error("the edit log is damaged, so it will be fetched from the leader: check this disk", "damage", damage, "kept", old)
	return nil
}

// Ids avoid 0 and the highest numbers, which Raft reserves.
func newID() uint64          { return 1 + rand.Uint64N(math.MaxInt64) }
func validID(id uint64) bool { return id != 0 && id <= math.MaxInt64 }
