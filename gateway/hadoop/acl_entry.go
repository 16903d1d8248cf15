package hadoop

import (
	"slices"
	"strings"

	"dfs/internal/access"
	"dfs/rpc"
)

// ACLType is Hadoop's AclEntryType, with its numbers.
type ACLType int

// The types of ACL entries.
const (
	ACLUser ACLType = iota
	ACLGroup
	ACLMask
	ACLOther
)

var aclTypeNames = []string{ACLUser: "user", ACLGroup: "group", ACLMask: "mask", ACLOther: "other"}

// ACLEntry is Hadoop's AclEntry.
type ACLEntry struct {
	Default bool // its scope
	Type    ACLType
	Name    string        // a name or a number; empty for the file's owner or group, the mask and others
	Rights  access.Rights // Hadoop's FsAction has the same numbers
}

// String returns the entry as in "default:user:bob:rw-".
func (e ACLEntry) String() string {
	text := aclTypeNames[e.Type] + ":" + e.Name + ":" + e.Rights.String()
	if e.Default {
		return "default:" + text
	}
	return text
}

// Effective returns the rights that the entry grants under its mask, which is among all of a file's entries.
func (e ACLEntry) Effective(all []ACLEntry) access.Rights {
	mask := slices.IndexFunc(all, func(m ACLEntry) bool { return m.Type == ACLMask && m.Default == e.Default })
	if mask < 0 || e.Name == "" && e.Type != ACLGroup {
		return e.Rights
	}
	return e.Rights & all[mask].Rights
}

// ParseACL reads entries that are separated by commas. As with setfacl, the first letter may stand
// for a word, and dashes may be left out. Entries that are to be removed have no rights.
func ParseACL(spec string, withRights bool) (entries []ACLEntry, err error) {
	for text := range strings.SplitSeq(spec, ",") {
		entry, ok := parseACLEntry(strings.TrimSpace(text), withRights)
		if !ok {
			example := "user:bob"
			if withRights {
				example += ":rw-"
			}
			return nil, rpc.Errorf(rpc.Code_INVALID, "%.80q is not an ACL entry such as %s or default:%[2]s", text, example)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func parseACLEntry(text string, withRights bool) (e ACLEntry, ok bool) {
	word, text, _ := strings.Cut(text, ":")
	if word == "default" || word == "d" {
		e.Default = true
		word, text, _ = strings.Cut(text, ":")
	}
	e.Type = ACLType(slices.IndexFunc(aclTypeNames, func(name string) bool { return word == name || word == name[:1] }))
	e.Name, text, _ = strings.Cut(text, ":")
	for _, letter := range text {
		if i := strings.IndexRune("xwr", letter); i >= 0 {
			e.Rights |= 1 << i
		} else if letter != '-' {
			return e, false
		}
	}
	return e, e.Type >= 0 && (e.Name == "" || e.Type <= ACLGroup) && withRights == (text != "")
}
