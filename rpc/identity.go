package rpc

import (
	"cmp"
	"context"
	"net"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Role is what a credential entitles its holder to.
type Role string

// The roles.
const (
	RoleNamenode Role = "namenode"
	RoleDatanode Role = "datanode"
	RoleAdmin    Role = "admin"
	RoleMount    Role = "mount" // trusted to say which user is calling
	RoleUser     Role = "user"
	// RoleInvitee holds an invitation, and may only join.
	RoleInvitee Role = "invitee"
	// RoleOwner is root, or the server's own user, on the server's machine. It
	// could read the server's keys, so it has every role.
	RoleOwner Role = "owner"
)

// Identity is who is at the other end of a connection.
type Identity struct {
	Role Role
	Name string
	// The ids of a user, an admin or the owner.
	UID, GID uint32
	Groups   []uint32
	// SquashRoot makes root on a mount nobody.
	SquashRoot bool
	// Credential is the id of the certificate or the invitation. It is empty on a Unix socket.
	Credential string
	// Terms is all that the certificate says, if there is one. Do not change it.
	Terms *Credential
	// Expires is when the certificate does.
	Expires time.Time
	// Certificate tells this certificate from the credential's others. It is nil without one. Do not change it.
	Certificate *IssuedCertificate
}

// Subdir returns the only tree that the identity may use, or "" if it is not confined.
func (i Identity) Subdir() string { return string(i.Terms.GetSubdir()) }

// Principal names the holder of a credential, or a user of this machine.
func (i Identity) Principal() string {
	return cmp.Or(i.Credential, strconv.FormatUint(uint64(i.UID), 10))
}

// Has says whether the identity has one of the roles.
func (i Identity) Has(roles ...Role) bool {
	return i.Role == RoleOwner || slices.Contains(roles, i.Role)
}

// Require refuses an identity that lacks the role.
func (i Identity) Require(role Role) error {
	if i.Has(role) {
		return nil
	}
	return Errorf(Code_ACCESS_DENIED, "this needs the %s role, and %q has the %s role", role, i.Name, i.Role)
}

// Keys secures connections between machines with a party's certificate. A party
// of a one-machine cluster has none, and uses nil. As with crypto/tls, a secured
// connection has a method NetConn that returns the one beneath.
type Keys interface {
	// Client shakes hands with a server, which must have the role.
	Client(ctx context.Context, conn net.Conn, server Role) (net.Conn, error)
	// Server shakes hands with a caller, and says who it is.
	Server(ctx context.Context, conn net.Conn) (net.Conn, Identity, error)
}

// LocalUser returns a user of this machine, with the name and groups that the
// machine's user database gives the uid.
func LocalUser(uid, gid uint32) Identity {
	identity := Identity{Role: RoleUser, Name: strconv.FormatUint(uint64(uid), 10), UID: uid, GID: gid}
	account, err := user.LookupId(identity.Name)
	if err != nil {
		return identity
	}
	identity.Name = strings.ToValidUTF8(account.Username, "?") // it is logged as a protobuf string
	groups, _ := account.GroupIds()
	for _, group := range groups {
		if id, err := strconv.ParseUint(group, 10, 32); err == nil {
			identity.Groups = append(identity.Groups, uint32(id))
		}
	}
	return identity
}
