package rpc

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// The attributes by which Linux shows ACLs. A mount turns them into Attr's fields and SetACL.
const (
	ACLXattr        = "system.posix_acl_access"
	DefaultACLXattr = "system.posix_acl_default"
)

// CapabilityXattr holds the capabilities that a program runs with. Only root and admins may set it.
// A write, a truncate or a chown removes it.
const CapabilityXattr = "security.capability"

// IsTrustedXattr says whether only root and admins may see and change an attribute.
func IsTrustedXattr(name string) bool { return strings.HasPrefix(name, "trusted.") }

// describeSetACL gives each ACL that is set, with the entries as "user:1001:6".
func describeSetACL(set *SetACL) Description {
	var parts []string
	if set != nil && set.Acl != nil {
		parts = append(parts, "access="+describeACL(set.Acl))
	}
	if set != nil && set.DefaultAcl != nil {
		parts = append(parts, "default="+describeACL(set.DefaultAcl))
	}
	return Description{Op: "setacl", Subject: set.GetRef(), Detail: strings.Join(parts, " ")}
}

// describeACL takes a value that nobody has checked yet. Package access has the format.
func describeACL(value []byte) string {
	const headerSize, entrySize = 4, 8
	formats := map[byte]string{1: "user::%[2]d", 2: "user:%d:%d", 4: "group::%[2]d", 8: "group:%d:%d", 16: "mask::%[2]d", 32: "other::%[2]d"}
	var entries []string
	for entry := range slices.Chunk(value[min(headerSize, len(value)):], entrySize) {
		if format := formats[entry[0]]; format != "" && len(entry) == entrySize {
			entries = append(entries, fmt.Sprintf(format, binary.LittleEndian.Uint32(entry[4:]), entry[2]))
		}
	}
	return strings.Join(entries, ",")
}
