package session

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	retryPause = 25 * time.Millisecond
	// failoverTimeout outlasts the wait for a leader whose disk hangs, and the election after it.
	failoverTimeout = 12 * time.Second
)

// leaderFinder opens a stream to whichever namenode leads, and remembers why it has not found one.
type leaderFinder struct {
	config    *Config
	cluster   func() *rpc.ClusterInfo
	sessionID func() uint64

	// known is every namenode heard of, by its description. Only the caller of find uses it.
	known map[string]*namenode

	mu      sync.Mutex // guards the rest
	failure *rpc.Error // the most informative one since the last stream was opened
	// answers says, of each namenode asked since then, whether it is up.
	answers map[string]bool
}

// find returns a stream to the leader. It returns nil if ctx ends, or if the client file has gained a namenode.
func (f *leaderFinder) find(ctx context.Context) *stream {
	f.updateKnown()
	stream := f.findAmong(ctx, f.known)
	if stream != nil {
		stream.others = maps.Clone(f.known)
		delete(stream.others, stream.namenode.endpoint.Describe())
	}
	return stream
}

// updateKnown adds the namenodes that the configuration, the cluster and the client file name.
func (f *leaderFinder) updateKnown() {
	if f.known == nil {
		f.known = map[string]*namenode{}
	}
	for _, endpoint := range slices.Concat(f.config.Namenodes, f.cluster().GetNamenodes(), f.config.namenodesInFile()) {
		name := endpoint.Describe()
		if f.known[name] != nil {
			continue
		}
		conn, err := transport.ConnectNamenode(f.config.Keys, endpoint)
		if err != nil {
			f.noteFailure(name, err)
			continue
		}
		f.known[name] = &namenode{endpoint: endpoint, conn: conn}
	}
}

func (f *leaderFinder) close() {
	for _, namenode := range f.known {
		_ = namenode.conn.Close()
	}
}

// findAmong is find for some namenodes. It asks all at once, so that a silent one delays nothing.
func (f *leaderFinder) findAmong(ctx context.Context, namenodes map[string]*namenode) *stream {
	found := make(chan *stream, len(namenodes))
	cancels := map[*namenode]context.CancelFunc{}
	var greeters sync.WaitGroup
	for _, namenode := range namenodes {
		ctx, cancel := context.WithCancel(ctx)
		cancels[namenode] = cancel
		f.noteAnswer(namenode.endpoint.Describe(), false)
		greeters.Go(func() {
			if stream := f.greetUntilAccepted(ctx, namenode); stream != nil {
				stream.cancel = cancel
				found <- stream
			}
		})
	}
	leader := f.awaitFirst(ctx, found, namenodes)
	if leader != nil {
		delete(cancels, leader.namenode)
	}
	for _, cancel := range cancels {
		cancel()
	}
	greeters.Wait()
	return leader
}

// awaitFirst returns nil if ctx ends, or if the client file names a namenode that is not being asked.
func (f *leaderFinder) awaitFirst(ctx context.Context, found <-chan *stream, asked map[string]*namenode) *stream {
	isNew := func(endpoint *rpc.Endpoint) bool { return asked[endpoint.Describe()] == nil }
	for {
		select {
		case leader := <-found:
			return leader
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
			if slices.ContainsFunc(f.config.namenodesInFile(), isNew) {
				return nil
			}
		}
	}
}

// greetUntilAccepted returns a stream once the namenode leads, or nil when ctx ends.
func (f *leaderFinder) greetUntilAccepted(ctx context.Context, namenode *namenode) *stream {
	backoff := retry.Backoff{First: retryPause, Longest: checkInterval}
	for {
		stream, err := f.greet(ctx, namenode)
		if err == nil {
			return stream
		}
		if ctx.Err() == nil {
			f.noteFailure(namenode.endpoint.Describe(), err)
		}
		if backoff.Wait(ctx, err) != nil {
			return nil
		}
	}
}

func (f *leaderFinder) greet(ctx context.Context, namenode *namenode) (*stream, error) {
	config := f.config
	opened, err := transport.DialSession(ctx, config.Keys, namenode.endpoint)
	if err != nil {
		return nil, err
	}
	hello := &rpc.Hello{
		Protocol: rpc.Protocol, Cluster: config.Cluster, Place: config.Place, Name: config.Name, Metrics: config.Metrics, Hdfs: config.HDFS,
		KnowsProvisional: true, KnowsParked: true, KnowsAcls: true,
	}
	if known := f.cluster(); known != nil {
		hello.Cluster = known.Id
	}
	_ = opened.Send(&rpc.Requests{Hello: hello, Session: f.sessionID()}) // a failure shows when receiving
	first, err := opened.Recv()
	return &stream{ClientSession: opened, namenode: namenode, first: first}, err
}

// noteFailure keeps the most informative reason for having no leader. A refusal says
// more than a namenode that does not lead, and that says more than one that is down.
func (f *leaderFinder) noteFailure(namenode string, err error) {
	cause := rpc.AsError(err)
	f.noteAnswer(namenode, cause.Code != rpc.Code_UNAVAILABLE)
	f.mu.Lock()
	defer f.mu.Unlock()
	if isRefusal(f.failure) || f.failure.GetCode() == rpc.Code_NOT_LEADER && cause.Code == rpc.Code_UNAVAILABLE {
		return
	}
	f.failure = rpc.Errorf(cause.Code, "namenode %s: %v", namenode, cause)
	if isRefusal(cause) {
		f.config.Logger.Warn("refused by a namenode, or refusing it", "namenode", namenode, "error", cause)
	}
}

func (f *leaderFinder) noteAnswer(namenode string, answered bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answers == nil {
		f.answers = map[string]bool{}
	}
	f.answers[namenode] = answered
}

// lastFailure returns the most informative failure. If there are several namenodes and
// none leads, it names all that are silent, so that one which is up does not get the blame.
func (f *leaderFinder) lastFailure() *rpc.Error {
	f.mu.Lock()
	defer f.mu.Unlock()
	byAnswer := map[bool][]string{}
	for _, namenode := range slices.Sorted(maps.Keys(f.answers)) {
		byAnswer[f.answers[namenode]] = append(byAnswer[f.answers[namenode]], namenode)
	}
	silent, up := strings.Join(byAnswer[false], ", "), strings.Join(byAnswer[true], ", ")
	switch {
	case f.failure == nil || isRefusal(f.failure) || len(f.answers) == 1 || silent == "":
		return f.failure
	case up == "":
		return rpc.Errorf(f.failure.Code, "no answer from %s; %v", silent, f.failure)
	}
	return rpc.Errorf(f.failure.Code, "no answer from %s; up, and waiting for a majority: %s", silent, up)
}

func (f *leaderFinder) forgetFailure() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure, f.answers = nil, nil
}

func isRefusal(failure *rpc.Error) bool { return failure != nil && !rpc.IsNoLeader(failure) }

// explainNoLeader turns the finder's last failure, which may be nil, into an error for the user.
func explainNoLeader(failure *rpc.Error) *rpc.Error {
	switch {
	case failure == nil:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "no namenode answers: is the cluster running?")
	case rpc.IsNoLeader(failure):
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "no namenode leads: is the cluster running? (%v)", failure)
	}
	return failure
}

// leaderWaitLimit returns how long a leader is worth waiting for, given the finder's last failure.
func leaderWaitLimit(failure *rpc.Error, namenodes int) time.Duration {
	switch {
	case isRefusal(failure) && namenodes > 1:
		return ConnectTimeout / 2 // the refusal may come from a namenode that has been removed
	case isRefusal(failure):
		return 0
	case failure.GetCode() == rpc.Code_NOT_LEADER && namenodes > 1:
		return failoverTimeout
	}
	return ConnectTimeout
}
