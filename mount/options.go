package mount

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Options are the options of mount(8). The zero value is the default: writable,
// nosuid and nodev, and open to every user if root mounts it.
type Options struct {
	ReadOnly bool
	NoExec   bool
	// Sync commits each write before it returns.
	Sync        bool
	NoSymFollow bool
	// Suid and Dev honour setuid programs and device files, which every root
	// that the cluster trusts can make.
	Suid, Dev bool
	// AllowOther opens an ordinary user's mount to other users. It needs
	// user_allow_other in /etc/fuse.conf.
	AllowOther bool
	// NoDelegations asks the namenode at every lookup and open.
	NoDelegations bool
	// NoACL keeps ACLs from the kernel: see fuseops.FS.IgnoreACLs.
	NoACL bool
	// Subdir is the clean, absolute path of the cluster's directory that is the mount's root. It is empty for the whole cluster.
	Subdir string
	// Remount asks to change a live mount. See the function Remount.
	Remount bool
	// labels has the options for SELinux, as they were given.
	labels string
}

// ignored are for mount(8) and systemd, or ask for what dfs does anyway: reads
// never update atime, and changes to directories are always synced.
var ignored = []string{
	"defaults", "auto", "noauto", "user", "nouser", "users", "owner", "group", "nofail", "_netdev", "comment",
	"atime", "noatime", "diratime", "nodiratime", "relatime", "norelatime", "strictatime", "nostrictatime", "lazytime", "nolazytime",
	"dirsync", "default_permissions", "user_xattr", "silent", "loud",
	"user_id", "group_id", "max_read", "seclabel", // for a remount, mount(8) repeats what the kernel shows
}

// ErrUnknownOption is in the error of ParseOptions for a name that it does not know.
var ErrUnknownOption = errors.New("not a mount option of dfs")

var oneOption = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)

var labelOptions = []string{"context", "fscontext", "defcontext", "rootcontext"}

// SplitOptions cuts a list at its commas, but for those in double quotes. A path or an SELinux context may have some.
func SplitOptions(list string) []string {
	return oneOption.FindAllString(list, -1)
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
		"allow_other": {&options.AllowOther, true},
		"sync":        {&options.Sync, true}, "async": {&options.Sync, false},
		"nosymfollow": {&options.NoSymFollow, true}, "symfollow": {&options.NoSymFollow, false},
		"nodelegations": {&options.NoDelegations, true},
		"noacl":         {&options.NoACL, true}, "acl": {&options.NoACL, false},
		"remount": {&options.Remount, true},
	}
	if strings.Count(list, `"`)%2 != 0 {
		return Options{}, fmt.Errorf("the mount options %s lack a closing quote", list)
	}
	for _, option := range SplitOptions(list) {
		name, value, _ := strings.Cut(option, "=")
		if known, ok := switches[option]; ok {
			*known.field = known.value
		} else if name == subdirOption {
			var err error
			if options.Subdir, err = ParseSubdir(value); err != nil {
				return Options{}, err
			}
		} else if slices.Contains(labelOptions, name) {
			options.labels += option + ","
		} else if !slices.Contains(ignored, name) && !strings.HasPrefix(strings.ToLower(name), "x-") {
			return Options{}, fmt.Errorf("%q is %w: remove it, or use one of %s, %s=PATH",
				option, ErrUnknownOption, strings.Join(slices.Sorted(maps.Keys(switches)), ", "), subdirOption)
		}
	}
	return options, nil
}

// Fixed returns the options that were given, and that a live mount cannot change, each in one spelling.
func (o Options) Fixed() (given []string) {
	if o.NoDelegations {
		given = append(given, "nodelegations")
	}
	if o.NoACL {
		given = append(given, "noacl")
	}
	if o.Subdir != "" {
		given = append(given, subdirOption+`="`+o.Subdir+`"`)
	}
	return given
}

// labelList returns the options that go to SELinux.
func (o Options) labelList() []string { return SplitOptions(o.labels) }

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
		{o.Sync, unix.MS_SYNCHRONOUS, "sync"},
		{o.NoSymFollow, unix.MS_NOSYMFOLLOW, "nosymfollow"},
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
