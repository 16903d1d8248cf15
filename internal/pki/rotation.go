package pki

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
)

// A party learns of a new authority from the leader, and renews its certificate. Until the leader
// retires the former authority, the party accepts its peers' certificates from both. A namenode is
// stricter: it knows which certificates the former authorities really issued, and accepts only those.

// RotationLevel is the first feature level at which the namenodes list the certificates, and can replace the authority.
const RotationLevel rpc.Level = 2

// rotationState is what Keys knows of the authorities, beyond those of its own certificate. Keys.mu guards it.
type rotationState struct {
	logged  lineage // of a namenode: as its log has it
	newest  uint32  // the newest generation that a namenode has shown
	retired uint32  // the generations below this one are refused
	renewed wake.Broadcast
}

// renewalWait is how long a connection to a datanode waits for a certificate from the new authority.
const renewalWait = 2 * time.Second

// Certificate describes the certificate, or returns nil if there is none yet. The keys may be nil.
func (k *Keys) Certificate() *rpc.IssuedCertificate {
	if k == nil {
		return nil
	}
	if held := k.current(); held != nil {
		return describe(held.chain.Leaf, held.authorities.generation())
	}
	return nil
}

// trusted returns the longest lineage that is known for certain. The party must have a certificate.
func (k *Keys) trusted() lineage {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.held == nil || len(k.rotation.logged) > len(k.held.authorities) {
		return k.rotation.logged
	}
	return k.held.authorities
}

// NoteAuthority is told the generation of the cluster's authority. A certificate of an older one is then due.
func (k *Keys) NoteAuthority(generation uint32) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.rotation.newest = max(k.rotation.newest, generation)
}

// Outdated says whether the certificate's authority is known to have been replaced.
func (k *Keys) Outdated() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.held != nil && k.held.authorities.generation() < k.rotation.newest
}

// awaitRenewal waits a moment if the certificate is outdated, because datanodes may refuse it already.
func (k *Keys) awaitRenewal(ctx context.Context) {
	if renewed := k.rotation.renewed.Next(); k.Outdated() {
		select {
		case <-renewed:
		case <-time.After(renewalWait):
		case <-ctx.Done():
		}
	}
}

// Retire refuses new connections with certificates of the first so many authorities. Nothing undoes it.
func (k *Keys) Retire(authorities uint32) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	known := authorities <= k.rotation.retired
	k.rotation.retired = max(k.rotation.retired, authorities)
	k.mu.Unlock()
	if known {
		return nil
	}
	return k.save(retiredFile, fmt.Appendf([]byte(formatLine), "%d\n", authorities))
}

func (k *Keys) parseRetired(data []byte) error {
	data, err := checkFormat(data)
	if err != nil {
		return err
	}
	retired, err := strconv.ParseUint(strings.TrimSpace(string(data)), 10, 32)
	k.rotation.retired = uint32(retired)
	return err
}

// AdmitOnlyIssued makes the keys a namenode's. They let in a certificate of a former authority
// if issued says yes, and not otherwise. Call it before serving.
func (k *Keys) AdmitOnlyIssued(issued func(peer rpc.Identity) bool) { k.issued = issued }

// Follow is told the authority that a namenode's log has. It ends the connections that would now be refused.
func (k *Keys) Follow(authority *Authority) {
	k.NoteAuthority(authority.Generation())
	k.mu.Lock()
	k.rotation.logged = authority.lineage
	conns := slices.Collect(maps.Keys(k.conns))
	k.mu.Unlock()
	for _, conn := range conns {
		if conn.checkAuthority() != nil {
			_ = conn.NetConn().Close()
		}
	}
}

// checkAuthority refuses a peer whose authority is no longer trusted. The peer's certificate has been verified.
func (c *peerConn) checkAuthority() error {
	k, trusted := c.keys, c.keys.trusted()
	authority, generation, err := trusted.issuerOf(c.chain)
	if err != nil {
		return err
	}
	k.mu.Lock()
	accepted := generation >= k.rotation.retired
	k.mu.Unlock()
	if k.issued != nil {
		accepted = generation >= trusted.generation() || k.issued(c.peer)
	}
	// A thief of an old key can endorse an authority of its own, which counts until the real successor is known.
	if !accepted || generation > 0 && !authority.Equal(c.chain[1]) {
		return rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the certificate of %s %s is from an authority that has been replaced", c.peer.Role, c.peer.Name)
	}
	return nil
}
