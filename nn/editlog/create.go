package editlog

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
	"dfs/nn/editlog/transport"
	"dfs/rpc"
)

// Create makes the log of a new cluster, with this member as its one voter. It
// fails with EXISTS if the folder holds a log.
func Create(config Config) error {
	config = config.withDefaults()
	contents, err := config.newLog(store.Header{}, store.Salvaged{})
	if err != nil {
		return err
	}
	return config.folder().Create(contents)
}

// Join makes the folder of a member that gets the log from a leader. That is a new
// member, for which AddMember is called before or after, or a member whose folder was
// lost. It fails with EXISTS if the folder holds a log.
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
	state, _ := config.folder().LastState() // if none can be read, it joins with no id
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
	if err := config.rebuild(store.Salvaged{Image: backup}, edits); err != nil {
		return fmt.Errorf("cannot rebuild %s from this backup: %w", config.Dir, err)
	}
	return nil
}

// Salvage makes a one-voter log from all that is in a stopped member's folder: a
// checkpoint node's, or that of a voter whose majority is lost. From may be config.Dir,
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
	return source.Salvage(func(salvaged store.Salvaged) error { return config.rebuild(salvaged, edits) })
}

func (c Config) rebuild(salvaged store.Salvaged, edits [][]byte) error {
	old, err := c.folder().Replace(salvaged.Image, func(image store.Header) (store.Contents, error) {
		for _, edit := range edits {
			salvaged.Entries = append(salvaged.Entries, nextEntry(image, salvaged, raftpb.EntryNormal, appendEdit(nil, edit)))
		}
		return c.newLog(image, salvaged)
	})
	if old != "" {
		c.Logger.Info("the old edit log is kept", "folder", old)
	}
	if err == nil && salvaged.Damage != nil {
		c.Logger.Warn("the changes after this damage are lost", "damage", salvaged.Damage)
	}
	return err
}

// newLog returns a log with a new id, so that members of the old log cannot disturb it.
// It has the salvaged entries, committed, and then an entry that makes this member the only one.
func (c Config) newLog(image store.Header, salvaged store.Salvaged) (store.Contents, error) {
	self := &rpc.Member{Id: newID(), Name: c.Name, Endpoint: c.Endpoint, Voter: true}
	data, err := encodeMembership(membership{self})
	entry := nextEntry(image, salvaged, raftpb.EntryConfChange, data)
	return store.Contents{
		State:   store.State{Log: newID(), Member: self.Id, Term: entry.GetTerm(), Commit: entry.GetIndex()},
		Entries: append(salvaged.Entries, entry),
		Room:    c.limits.segment / 8,
	}, cmp.Or(checkName(c.Name), err)
}

// nextEntry returns an entry that follows an image and the salvaged entries, in a term after all of theirs.
func nextEntry(image store.Header, salvaged store.Salvaged, kind raftpb.EntryType, data []byte) *raftpb.Entry {
	index, term := image.Index+uint64(len(salvaged.Entries))+1, max(image.Term, salvaged.Term)+1
	return &raftpb.Entry{Index: &index, Term: &term, Type: &kind, Data: data}
}

// blank returns a log that has no entries, and is marked as having lost them.
func (c Config) blank(old store.State) store.Contents {
	return store.Contents{
		State: store.State{Log: old.Log, Member: old.Member, Term: old.Term, Vote: old.Vote, Loss: store.LostAnything, Dispensable: 1},
		Room:  c.limits.segment / 8,
	}
}

func (c Config) replaceWithBlank(state store.State) (old string, err error) {
	return c.folder().Replace(nil, func(store.Header) (store.Contents, error) { return c.blank(state), nil })
}

// replaceDamaged replaces a damaged log with a blank one, if the other members can
// refill it. Otherwise it returns an error that says what to do.
func (c Config) replaceDamaged(damage error) error {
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

// newID returns a random id for a member or a log. It avoids 0 and the highest numbers, which Raft reserves.
func newID() uint64 { return 1 + rand.Uint64N(transport.MaxID) }
