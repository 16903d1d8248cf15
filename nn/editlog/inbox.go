package editlog

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/internal/wake"
	"dfs/nn/editlog/store"
	"dfs/nn/editlog/transport"
	"dfs/rpc"
)

const (
	inboxLength = 64
	// imageSlots is how many images may arrive at once. A new leader
	// must be able to send one while the transfer of an old leader still hangs.
	imageSlots = 3
)

// inbox is the transport's Handler. It checks what other members send, stores their images in
// temporary files, and queues both for the loop. Its methods are safe for concurrent use.
type inbox struct {
	name    string
	folder  store.Folder
	status  *atomic.Pointer[status]
	stopped <-chan struct{}
	// notify tells the loop that there is a delivery. It may run the loop.
	notify func()

	// deliveries is read by the holder of the loop lock.
	deliveries chan delivery
	// freeSlots has the numbers of the temporary files that are not in use.
	freeSlots chan uint64
}

// delivery is the messages of one frame.
type delivery struct {
	hello    *rpc.RaftHello
	messages []*raftpb.Message
	// For a MsgSnap: its image, and where the loop says that it has finished with the image.
	image *store.Received
	done  chan<- error
}

func newInbox(config Config, status *atomic.Pointer[status], stopped <-chan struct{}, notify func()) *inbox {
	return &inbox{
		name: config.Name, folder: config.folder(), status: status, stopped: stopped, notify: notify,
		deliveries: make(chan delivery, inboxLength), freeSlots: make(chan uint64, imageSlots),
	}
}

// acceptImages is called once the writer has started, as starting removes all temporary files.
func (in *inbox) acceptImages() {
	for slot := range uint64(imageSlots) {
		in.freeSlots <- slot
	}
}

func (in *inbox) Identity() (log, member uint64) {
	status := in.status.Load()
	return status.log, status.member
}

func (in *inbox) HandleMessages(ctx context.Context, hello *rpc.RaftHello, messages []*raftpb.Message) error {
	for _, m := range messages {
		if !wellFormed(m) {
			return transport.Malformed(hello)
		}
	}
	return in.deliver(ctx, delivery{hello: hello, messages: messages})
}

func (in *inbox) HandleImage(ctx context.Context, hello *rpc.RaftHello, m *raftpb.Message, data io.Reader) error {
	if !wellFormed(m) {
		return transport.Malformed(hello)
	}
	slot, err := in.takeSlot()
	if err != nil {
		return err
	}
	defer func() { in.freeSlots <- slot }()
	image, err := in.folder.Receive(slot, data)
	defer image.Discard()
	if err != nil {
		return err
	}
	if !proto.Equal(m.Snapshot.GetMetadata(), snapshotOf(image.Header).Metadata) {
		return rpc.Errorf(rpc.Code_INVALID, "an image came with a message that does not describe it")
	}
	done := make(chan error, 1)
	if err := in.deliver(ctx, delivery{hello: hello, messages: []*raftpb.Message{m}, image: image, done: done}); err != nil {
		return err
	}
	return await(context.WithoutCancel(ctx), done, in.stopped) // the file must stay until then
}

func (in *inbox) takeSlot() (uint64, error) {
	select {
	case <-in.stopped:
		return 0, errStopped
	case slot := <-in.freeSlots:
		return slot, nil
	default:
		return 0, rpc.Errorf(rpc.Code_UNAVAILABLE, "namenode %q cannot take an image now", in.name)
	}
}

// wellFormed is false for a message that no member sends, and that Raft would trust.
func wellFormed(m *raftpb.Message) bool {
	switch m.GetType() {
	case raftpb.MsgReadIndex:
		return len(m.Entries) == 1
	case raftpb.MsgApp:
		for i, entry := range m.Entries {
			if entry.GetIndex() != m.GetIndex()+1+uint64(i) {
				return false
			}
		}
	case raftpb.MsgHeartbeatResp:
		return m.GetTerm() != 0 && (len(m.Context) == 0 || len(m.Context) == 8)
	case raftpb.MsgProp, raftpb.MsgTransferLeader, raftpb.MsgForgetLeader:
		return false
	}
	return m.GetTerm() != 0 && !raft.IsLocalMsg(m.GetType())
}

// deliver queues a delivery. If the loop is idle, the caller runs it.
func (in *inbox) deliver(ctx context.Context, d delivery) error {
	if wake.Closed(in.stopped) {
		return errStopped
	}
	select {
	case in.deliveries <- d:
	default:
		if err := in.queueWhenThereIsRoom(ctx, d); err != nil {
			return err
		}
	}
	in.notify()
	return nil
}

// queueWhenThereIsRoom gives up on messages after the time at which their sender redials. The end of a
// stream that is not being read goes unnoticed, so a stalled member would otherwise keep every old stream.
func (in *inbox) queueWhenThereIsRoom(ctx context.Context, d delivery) error {
	var tooLate <-chan time.Time
	if d.image == nil {
		tooLate = time.After(redialAfter)
	}
	select {
	case in.deliveries <- d:
		return nil
	case <-tooLate:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "namenode %q is waiting for its disk", in.name)
	case <-ctx.Done():
		return ctx.Err()
	case <-in.stopped:
		return errStopped
	}
}
