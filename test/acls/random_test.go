package acls

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/internal/access"
	"dfs/internal/require"
	"dfs/rpc"
	"dfs/shell"
	"dfs/test/cluster"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds the random operations get")

var users = []cluster.User{
	{UID: 7001, GID: 8001}, {UID: 7002, GID: 8001, Groups: []uint32{8002}},
	{UID: 7003, GID: 8003, Groups: []uint32{8001, 8002}}, {UID: 7004, GID: 8002},
}

// thread makes system calls as one user, with a umask of its own.
type thread chan func()

func startThread(t *testing.T, user cluster.User) thread {
	calls := make(thread)
	t.Cleanup(func() { close(calls) })
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		for call := range calls {
			call()
		}
	}()
	require.OK(t, calls.do(func() error {
		groups := append([]uint32{user.GID}, user.Groups...)
		// The functions of package syscall would change every thread.
		_, _, failed := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(&groups[0])), 0)
		if failed != 0 {
			return failed
		}
		return errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setfsgid(int(user.GID)), unix.Setfsuid(int(user.UID)))
	}))
	return calls
}

func (t thread) do(call func() error) error {
	result := make(chan error)
	t <- func() { result <- call() }
	return <-result
}

// step is one operation, as a system call and as a command of the shell. Both take the top of a tree.
type step struct {
	name, path string
	call       func(top string) error
	command    []string // with the paths below the top; nil if the shell has no such command
}

func randomACL(random *rand.Rand) access.ACL {
	rights := func() access.Rights { return access.Rights(min(random.IntN(12), 7)) }
	ownerRights := rights()
	ownerRights |= rights() // owners mostly have more
	entries := []access.Entry{{Tag: access.Owner, Rights: ownerRights}, {Tag: access.OwningGroup, Rights: rights()}, {Tag: access.Other, Rights: rights()}}
	for i := range uint32(3) {
		for _, e := range []access.Entry{{Tag: access.NamedUser, ID: 7001 + i}, {Tag: access.NamedGroup, ID: 8001 + i}} {
			if e.Rights = rights(); random.IntN(3) == 0 {
				entries = append(entries, e)
			}
		}
	}
	if len(entries) > 3 || random.IntN(2) == 0 {
		entries = append(entries, access.Entry{Tag: access.Mask, Rights: rights() * access.Rights(min(random.IntN(8), 1))})
	}
	acl, _ := access.NewACL(entries)
	return acl
}

func aclSpec(acl access.ACL, isDefault bool) string {
	var texts []string
	for _, e := range hadoop.New(nil, new(rpc.Credential)).ACLEntries(&rpc.Attr{DefaultAcl: []byte(acl)})[3:] {
		e.Default = isDefault
		texts = append(texts, e.String())
	}
	return strings.Join(texts, ",")
}

func openAndClose(name string, flag int, mode uint32) error {
	fd, err := unix.Open(name, flag, mode)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// randomStep chooses a step. For the shell, it chooses only modes that the shell can ask for.
func randomStep(random *rand.Rand, forShell bool) step {
	pick := func(names ...string) string { return names[random.IntN(len(names))] }
	parents := []string{"", "/d", "/e", "/d/d", "/d/e"}
	dir, file, other := pick(parents[1:]...), pick(parents...)+pick("/f", "/g"), pick(parents...)+pick("/f", "/g")
	either, acl, gid := pick(dir, file), randomACL(random), 8001+random.IntN(3)
	mode, rights := uint32(random.IntN(0o1000)|random.IntN(0o1000)|random.IntN(0o10000)&random.IntN(0o10000)), uint32(1+random.IntN(7))
	fileMode, dirMode := mode, mode
	if forShell {
		fileMode, dirMode = 0o666, 0o777
	}
	set := func(name, attribute string, value []byte) func(string) error {
		return func(top string) error { return unix.Setxattr(top+name, attribute, value, 0) }
	}
	steps := []step{
		{"mkdir", dir, func(top string) error { return unix.Mkdir(top+dir, dirMode) }, []string{"-mkdir", dir}},
		{"create", file, func(top string) error {
			return openAndClose(top+file, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, fileMode)
		}, []string{"-put", "-", file}},
		{"setfacl", either, set(either, rpc.ACLXattr, []byte(acl)), []string{"-setfacl", "--set", aclSpec(acl, false), either}},
		{"setfacl -d", dir, set(dir, rpc.DefaultACLXattr, []byte(acl)), []string{"-setfacl", "--set", aclSpec(acl, true), dir}},
		{"read", file, func(top string) error { return openAndClose(top+file, unix.O_RDONLY, 0) }, []string{"-cat", file}},
		{"append", file, func(top string) error {
			return openAndClose(top+file, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT, fileMode)
		}, []string{"-appendToFile", "-", file}},

		{"list", dir, func(top string) error { return openAndClose(top+dir, unix.O_RDONLY, 0) }, []string{"-test", "-r", dir}},
		{"chmod", file, func(top string) error { return unix.Chmod(top+file, mode&0o1777) }, []string{"-chmod", fmt.Sprintf("%04o", mode&0o1777), file}},
		{"setfacl -k", dir, set(dir, rpc.DefaultACLXattr, nil), []string{"-setfacl", "-k", dir}},
		{"stat", either, func(top string) error { return unix.Lstat(top+either, new(unix.Stat_t)) }, []string{"-getfacl", either}},
		{"unlink", file, func(top string) error { return unix.Unlink(top + file) }, []string{"-rm", file}},
		{"rmdir", dir, func(top string) error { return unix.Rmdir(top + dir) }, []string{"-rmdir", dir}},
		{"setxattr", either, set(either, "user.x", []byte("1")), []string{"-setfattr", "-n", "user.x", "-v", "1", either}},
		{"chmod", either, func(top string) error { return unix.Chmod(top+either, mode) }, nil},
		{"chgrp", dir, func(top string) error { return unix.Chown(top+dir, -1, gid) }, nil},
		{"remove ACL", either, func(top string) error { return unix.Removexattr(top+either, rpc.ACLXattr) }, nil},
		{"access", either, func(top string) error { return unix.Faccessat2(unix.AT_FDCWD, top+either, rights, unix.AT_EACCESS) }, nil},
		{"rename", other, func(top string) error { return unix.Rename(top+file, top+other) }, nil},
		{"touch", either, func(top string) error { return unix.Utimes(top+either, nil) }, nil},
		{"mkfifo", dir + "/p", func(top string) error { return unix.Mkfifo(top+dir+"/p", mode&0o777) }, nil},
		{"rm fifo", dir + "/p", func(top string) error { return unix.Unlink(top + dir + "/p") }, nil},
	}
	const favoured, inShell = 6, 13
	count := len(steps)
	if forShell {
		count = inShell
	}
	return steps[random.IntN(count+favoured)%count]
}

// describe returns a file's permissions, as root sees them.
func describe(name string) string {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return err.Error()
	}
	text := fmt.Sprintf("%o %d:%d", stat.Mode, stat.Uid, stat.Gid)
	for _, attribute := range []string{rpc.ACLXattr, rpc.DefaultACLXattr} {
		value := make([]byte, 4096)
		size, _ := unix.Getxattr(name, attribute, value)
		text += fmt.Sprint(" ", access.ACL(value[:max(size, 0)]).Entries())
	}
	return text
}

// describeStored is describe for what the namenode has.
func (s *site) describeStored(ctx context.Context, name string) string {
	info, err := s.dfs.Lstat(ctx, name)
	if err != nil {
		return rpc.CodeOf(err).Errno().Error()
	}
	f := access.FileOf(info.Attr)
	if f.ACL != "" {
		f.ACL = f.WholeACL()
	}
	return fmt.Sprintf("%o %d:%d %v %v", f.Mode, f.UID, f.GID, f.ACL.Entries(), f.DefaultACL.Entries())
}

func (s *site) runInShell(ctx context.Context, user cluster.User, umask int, top string, command []string) error {
	args := []string{"-D", fmt.Sprintf("fs.permissions.umask-mode=%03o", umask)}
	for _, arg := range command {
		if path.IsAbs(arg) {
			arg = top + arg
		}
		args = append(args, arg)
	}
	var output bytes.Buffer
	ctx = client.WithCaller(ctx, &rpc.Caller{Uid: user.UID, Gid: user.GID, Groups: user.Groups})
	if shell.Run(ctx, shell.Env{ClusterFile: s.admin, Stdin: strings.NewReader(""), Stdout: new(bytes.Buffer), Stderr: &output}, args) != 0 {
		return errors.New(output.String())
	}
	return nil
}

func (s *site) testRandomOperations(t *testing.T) {
	t.Parallel()
	for way, mount := range map[string]string{"trusted": s.trusted, "squashed": s.squashed, "shell": ""} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(way, seed), func(t *testing.T) {
				t.Parallel()
				s.compareWithLocalDisk(t, mount, rand.New(rand.NewPCG(seed, uint64(len(way)))))
			})
		}
	}
}

// compareWithLocalDisk takes random steps on a mount or, if that is empty, through the shell.
func (s *site) compareWithLocalDisk(t *testing.T, mount string, random *rand.Rand) {
	const stepsOfRound = 200
	rounds := 10
	if mount == "" {
		rounds = 4 // each command connects anew
	}
	var threads []thread
	for _, user := range users {
		threads = append(threads, startThread(t, user))
	}
	outcomes := map[bool]int{}
	for round := range rounds { // a tree tends to become closed to all, so each round has a new one
		top := fmt.Sprintf("/%s-%d", path.Base(t.Name()), round)
		local := s.Dir + top
		require.OK(t, errors.Join(os.Mkdir(local, 0o777), os.Chmod(local, 0o777), s.dfs.Mkdir(t.Context(), top, 0o777)))
		for i := range stepsOfRound {
			step, who, umask := randomStep(random, mount == ""), random.IntN(len(users)), random.IntN(0o100)&random.IntN(0o100)
			if info, err := os.Lstat(local + step.path); err == nil && random.IntN(3) == 0 {
				who = int(info.Sys().(*syscall.Stat_t).Uid - users[0].UID)
			}
			if _, err := os.Lstat(path.Dir(local + step.path)); err != nil && step.name != "stat" {
				continue // the shell would make the directory
			}
			callIn := func(top string) error {
				return threads[who].do(func() error { unix.Umask(umask); return step.call(top) })
			}
			before := describe(local + step.path)
			want := callIn(local)
			after := describe(local + step.path)
			var got error
			var agree bool
			if mount != "" {
				got = callIn(mount + top)
				agree = fmt.Sprint(got) == fmt.Sprint(want)
			} else {
				got = s.runInShell(t.Context(), users[who], umask, top, step.command)
				// As in Hadoop, a chmod to the mode that a file has asks nobody.
				agree = (got == nil) == (want == nil) || step.name == "chmod" && got == nil && strings.Contains(before, step.command[1][1:]+" ")
			}
			if stored := s.describeStored(t.Context(), top+step.path); !agree || stored != after {
				t.Fatalf("round %d, step %d: %s %s %q as %v with umask %o, of %s\nin %s\nlocal: %v, leaving %s\ndfs:   %v, leaving %s",
					round, i, step.name, step.path, step.command, users[who], umask, before, describe(path.Dir(local+step.path)), want, after, got, stored)
			}
			if want == nil || errors.Is(want, fs.ErrPermission) {
				outcomes[want == nil]++
			}
		}
		require.OK(t, fs.WalkDir(os.DirFS(local), ".", func(name string, _ fs.DirEntry, err error) error {
			if want, got := describe(local+"/"+name), describe(s.second+top+"/"+name); want != got {
				t.Errorf("round %d left %s as %s, want %s", round, name, got, want)
			}
			return err
		}))
	}
	t.Logf("%d steps were allowed, and %d refused", outcomes[true], outcomes[false])
	if min(outcomes[true], outcomes[false]) < rounds*stepsOfRound/40 {
		t.Error("the steps test too little")
	}
}
