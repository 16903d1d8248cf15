package mount

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Options are the options of mount(8). The zero value is the default: writable,
// nosuid and nodev, and open to every user if root mounts it.
type Options struct {
	ReadOnly bool
	NoExec   bool
	// Suid and Dev honour setuid programs and device files, which every root
	// that the cluster trusts can make.
	Suid, Dev bool
	// AllowOther opens an ordinary user's mount to other users. It needs
	// user_allow_other in /etc/fuse.conf.
	AllowOther bool
	// NoDelegations asks the namenode at every lookup and open.
	NoDelegations bool
}

// ignored are for mount(8) and systemd, or ask for what dfs does anyway: reads
// never update atime, and changes to directories are always synced.
var ignored = []string{
	"", "defaults", "auto", "noauto", "user", "nouser", "users", "owner", "group", "nofail", "_netdev", "comment",
	"atime", "noatime", "diratime", "nodiratime", "relatime", "norelatime", "lazytime", "nolazytime",
	"async", "dirsync", "default_permissions", "user_xattr",
}

// ParseOptions reads a list as fstab and `mount -o` give it. A later option
// overrides an earlier one.
func ParseOptions(list string) (Options, error) {
	var options Options
	switches := map[string]struct {
		field *bool
		value bool
	}{
		"ro": {&options.ReadOnly, true}, "rw": {&options.ReadOnly, false},
		"noexec": {&options.NoExec, true}, "exec": {&options.NoExec, false},
		"suid": {&options.Suid, true}, "nosuid": {&options.Suid, false},
		"dev": {&options.Dev, true}, "nodev": {&options.Dev, false},
		"allow_other":   {&options.AllowOther, true},
		"nodelegations": {&options.NoDelegations, true}, "delegations": {&options.NoDelegations, false},
	}
	for option := range strings.SplitSeq(list, ",") {
		name, _, _ := strings.Cut(option, "=")
		if known, ok := switches[option]; ok {
			*known.field = known.value
		} else if !slices.Contains(ignored, name) && !strings.HasPrefix(strings.ToLower(name), "x-") {
			return Options{}, fmt.Errorf("%q is not a mount option of dfs: remove it, or use one of %s",
				option, strings.Join(slices.Sorted(maps.Keys(switches)), ", "))
		}
	}
	return options, nil
}

// flags returns the options as mount(2) takes them, and as fusermount3 does.
func (o Options) flags() (bits uintptr, names []string) {
	for _, flag := range []struct {
		set  bool
		bit  uintptr
		name string
	}{
		{true, unix.MS_NOATIME, "noatime"},
		{o.ReadOnly, unix.MS_RDONLY, "ro"},
		{o.NoExec, unix.MS_NOEXEC, "noexec"},
		{!o.Suid, unix.MS_NOSUID, "nosuid"},
		{!o.Dev, unix.MS_NODEV, "nodev"},
	} {
		if flag.set {
			bits |= flag.bit
			names = append(names, flag.name)
		}
	}
	return bits, names
}
