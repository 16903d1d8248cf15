package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// recorder applies edits as a namenode does, and keeps them for a replay.
type recorder struct {
	testing.TB
	path  string
	log   *Log
	state *namespace.State
	edits []*rpc.Edit
}

func newRecorder(t testing.TB) *recorder {
	r := &recorder{TB: t, path: filepath.Join(t.TempDir(), "audit.log")}
	r.restart()
	t.Cleanup(func() { r.log.Close() })
	r.apply(&rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: &rpc.NewEpoch{Epoch: 1, Cluster: "c"}}})
	r.as(0, &rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}})
	return r
}

func (r *recorder) restart() {
	r.log, r.state = Open(r.path, slog.New(slog.DiscardHandler)), namespace.New()
	edits := r.edits
	r.edits = nil
	for _, edit := range edits {
		r.apply(edit)
	}
}

func (r *recorder) apply(edit *rpc.Edit) *rpc.Reply {
	r.edits = append(r.edits, edit)
	index := uint64(len(r.edits))
	edit.Time = max(edit.Time, int64(index))
	event := r.log.Prepare(r.state, index, edit)
	reply := r.state.Apply(index, edit)
	r.log.Finish(event, edit, reply)
	return reply
}

func (r *recorder) as(uid uint32, request *rpc.Request) *rpc.Reply {
	request.Id, request.Caller = uint64(len(r.edits)), &rpc.Caller{Uid: uid, Name: fmt.Sprint("user", uid)}
	return r.apply(&rpc.Edit{Op: &rpc.Edit_Client{Client: &rpc.ClientEdit{Session: 1, Floor: request.Id, Request: request, Principal: "cert"}}})
}

// lines closes the log, and returns the gist of each line that is whole.
func (r *recorder) lines() string {
	r.log.Close()
	text, _ := os.ReadFile(r.path)
	var gist []string
	for line := range bytes.Lines(text) {
		var event Event
		if json.Unmarshal(line, &event) == nil {
			gist = append(gist, strings.Join(strings.Fields(fmt.Sprint(event.User, " ", event.Op, " ", event.Path, " ", event.To, " ", event.Detail, " ", event.Error != "")), " "))
		}
	}
	r.restart()
	return strings.Join(gist, "\n")
}

func (r *recorder) expect(want ...string) {
	r.Helper()
	if got := r.lines(); got != strings.Join(want, "\n") {
		r.Errorf("the log has:\n%s\nwant:\n%s", got, strings.Join(want, "\n"))
	}
}

func in(inode uint64, path string) *rpc.Ref { return &rpc.Ref{Inode: inode, Path: []byte(path)} }

func create(ref *rpc.Ref, kind uint32) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{Ref: ref, Mode: kind | 0o755}}}
}

func chmod(inode uint64) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_SetAttr{SetAttr: &rpc.SetAttr{Ref: in(inode, ""), Change: &rpc.AttrChange{Mode: new(uint32(0o600))}}}}
}

func TestChangesAreRecordedByPathAndOnce(t *testing.T) {
	r := newRecorder(t)
	dir := r.as(0, create(in(0, "/d"), syscall.S_IFDIR)).Attr.Inode
	file := r.as(0, create(in(dir, "f\n\xff\"é"), syscall.S_IFREG)).Attr.Inode
	r.apply(r.edits[len(r.edits)-1])                        // a retry
	r.as(0, create(in(dir, "f\n\xff\"é"), syscall.S_IFREG)) // an open
	r.as(0, create(in(dir, "no/such"), syscall.S_IFREG))
	r.as(7, create(in(dir, "forbidden"), syscall.S_IFREG))
	r.as(0, &rpc.Request{Op: &rpc.Request_Rename{Rename: &rpc.Rename{From: in(0, "d"), To: in(1, "e")}}})
	clear(r.log.names)
	r.as(0, chmod(file))
	r.as(0, &rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: &rpc.SetXattr{Ref: in(dir, ""), Name: []byte("user.key"), Value: []byte("private")}}})
	want := []string{
		"user0 mkdir /d false", `user0 create /d/f\n\xff"é false`, "user7 create /d/forbidden true", "user0 rename /d /e false",
		`user0 setattr /e/f\n\xff"é mode=0600 false`, "user0 setxattr /e user.key false",
	}
	r.expect(want...)
	r.expect(want...) // after a replay

	// A crash loses the end of the file, and the replay makes it again.
	info, err := os.Stat(r.path)
	r.log.Close()
	if err != nil || info.Mode() != 0o600 || os.Truncate(r.path, info.Size()-200) != nil {
		t.Fatalf("the file is %v: %v", info, err)
	}
	r.restart()
	r.expect(want...)

	// After a restore, the same indexes mean new changes.
	r.log.Close()
	r.edits = r.edits[:2]
	r.restart()
	request := create(in(0, "/later"), syscall.S_IFDIR)
	r.apply(&rpc.Edit{Time: 1e9, Op: &rpc.Edit_Client{Client: &rpc.ClientEdit{Session: 1, Request: request, Principal: "cert"}}})
	if got := r.lines(); !strings.HasSuffix(got, "mkdir /later true") {
		t.Errorf("after a restore the log has:\n%s", got)
	}
}

func TestAFileInAHugeDirectoryIsKnownByItsLastNameOrItsInode(t *testing.T) {
	r := newRecorder(t)
	var last uint64
	for i := range 3000 {
		last = r.as(0, create(in(0, fmt.Sprintf("f%04d", i)), syscall.S_IFREG)).Attr.Inode
	}
	r.as(0, chmod(last))
	clear(r.log.names)
	r.as(0, chmod(last))
	r.as(0, chmod(last))
	unknown := fmt.Sprintf("\nuser0 setattr /<inode %d> mode=0600 false", last)
	if got := r.lines(); !strings.HasSuffix(got, "setattr /f2999 mode=0600 false"+unknown+unknown) {
		t.Errorf("the log ends with:\n%s", got[len(got)-200:])
	}
}

func TestAPathCannotBeDisguised(t *testing.T) {
	r := newRecorder(t)
	dir := r.as(0, create(in(0, "/d"), syscall.S_IFDIR)).Attr.Inode
	r.as(0, create(in(dir, "/e"), syscall.S_IFDIR))
	padding := strings.Repeat("/.", maxText/3)
	r.as(0, create(in(0, padding+"/d/e"+padding+"/f"), syscall.S_IFREG))
	r.expect("user0 mkdir /d false", "user0 mkdir /d/e false", "user0 create /d/e/f false")
}

func TestNoTokenIsRecorded(t *testing.T) {
	for _, reply := range []any{&rpc.Token{Text: "secret", Credential: &rpc.Credential{Name: "n"}}, &rpc.Invitation{Seed: []byte("secret")}, &rpc.Empty{}, nil} {
		if text := fmt.Sprint(subjectOf(&rpc.Token{Text: "secret"}, reply)); strings.Contains(text, "secret") {
			t.Errorf("with a %T the log would have %s", reply, text)
		}
	}
}

// BenchmarkCreate compares a create with and without its record, which is written within the time.
func BenchmarkCreate(b *testing.B) {
	for _, audited := range []bool{false, true} {
		b.Run(fmt.Sprint("audited=", audited), func(b *testing.B) {
			r := newRecorder(b)
			if !audited {
				r.log.Close()
				r.log = nil
			}
			dir := r.as(0, create(in(0, "/d"), syscall.S_IFDIR)).Attr.Inode
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.as(0, create(in(dir, fmt.Sprint(i)), syscall.S_IFREG))
			}
		})
	}
}

func TestTheLastChangeIsFoundBehindManyOtherEvents(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "audit.log"), `{"user":"`+strings.Repeat("x", 1000)+"\"}\n"
	if err := os.WriteFile(path, []byte("{\"index\":6}\n{\"index\":7}\n"+strings.Repeat(other, 3*maxLine/len(other))), 0o600); err != nil {
		t.Fatal(err)
	}
	if last, torn := lastChange(path); last.Index != 7 || torn {
		t.Errorf("found change %d, and a torn line: %v", last.Index, torn)
	}
}

func TestAHungDiskHoldsUpOnlyCatchUp(t *testing.T) {
	r := newRecorder(t)
	r.log.writing.Lock() // as a write does that never returns
	for range maxPending + 1 {
		r.log.Record(&Event{Op: "mkdir"})
	}
	r.log.flushNow()
	r.log.writing.Unlock()
	r.log.FlushIfFull()
	if lines := strings.Count(r.lines(), "mkdir"); lines != maxPending+1 {
		t.Errorf("the log has %d lines", lines)
	}
}
