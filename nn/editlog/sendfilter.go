package editlog

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// sendFilter leaves out or delays the messages to one peer that are not needed at once. That
// halves what a leader sends for a lone client. It is safe because Raft tolerates lost and late
// messages. The loop lock guards it.
//
//   - News that the last entry is committed waits for the next entry, or the next tick.
//   - A read needs only a majority, so it asks the peers that were quickest last time.
//     The others are asked once a tick, which lets them take the place of one that has slowed.
type sendFilter struct {
	delayed       *raftpb.Message // the news of a commit
	answeredRead  bool            // the peer has answered the current round of reads
	slowAtReads   bool            // the last round was confirmed without the peer
	lastHeartbeat time.Time
}

// lastIndexer knows the index of the log's last entry.
type lastIndexer interface{ last() uint64 }

// send passes a message to out, unless it can be left out or delayed.
func (f *sendFilter) send(m *raftpb.Message, log lastIndexer, out func(*raftpb.Message)) {
	switch m.GetType() {
	case raftpb.MsgApp:
		f.delayed = nil // m has the commit index too
		if len(m.Entries) == 0 && m.GetIndex() == log.last() && m.GetCommit() == m.GetIndex() {
			f.delayed = m
			return
		}
	case raftpb.MsgHeartbeat:
		if f.slowAtReads && isForRead(m) && time.Since(f.lastHeartbeat) < tickInterval {
			return
		}
		f.lastHeartbeat = time.Now()
	default:
		if delayed := f.takeDelayed(); delayed != nil {
			out(delayed) // m may depend on it
		}
	}
	out(m)
}

func (f *sendFilter) takeDelayed() *raftpb.Message {
	delayed := f.delayed
	f.delayed = nil
	return delayed
}

// isForRead says whether a heartbeat, or the answer to one, is part of a ReadIndex.
func isForRead(m *raftpb.Message) bool { return len(m.Context) > 0 }

func (f *sendFilter) noteHeartbeatAnswer(m *raftpb.Message) {
	f.answeredRead = f.answeredRead || isForRead(m)
}

func (f *sendFilter) readStarted()   { f.answeredRead = false }
func (f *sendFilter) readConfirmed() { f.slowAtReads = !f.answeredRead }
