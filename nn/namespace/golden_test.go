package namespace

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"dfs/internal/settings"
	"dfs/rpc"
)

// testdata/levelN.log.gz has the edits that this package's tests made when feature level
// N was the latest, each with the state that it led to. They must lead there for ever.
//
// A file is a series of records, each a uvarint length and that many bytes. An empty
// record starts a new log. Any other is a fingerprint of 4 bytes, and then an rpc.Edit.
// To record a level that is not yet released:
//
//	go test ./nn/namespace -write-golden-log

var writeGoldenLog = flag.Bool("write-golden-log", false, "record the tests' edits as the golden log of the latest feature level")

func goldenLogPath(level rpc.Level) string { return fmt.Sprintf("testdata/level%d.log.gz", level) }

// replayer applies a log as a namenode does.
type replayer struct {
	state, beforeUpgrade *State
}

// apply returns a fingerprint of the edit's outcome, and of the state after it.
func (r *replayer) apply(edit *rpc.Edit) []byte {
	var code rpc.Code
	if edit.GetRollBack() != nil {
		r.state.RollBack(r.beforeUpgrade, r.state.Index()+1, edit)
	} else {
		code = r.state.Apply(r.state.Index()+1, edit).Error.GetCode()
	}
	if edit.GetKeepBlocks().GetKeep() {
		r.beforeUpgrade = r.state.Clone()
	}
	sum := sha256.New()
	sum.Write([]byte{byte(code)})
	_ = r.state.WriteCanonical(sum) // a hash takes everything
	return sum.Sum(nil)[:4]
}

func TestGoldenLogsKeepTheirMeaning(t *testing.T) {
	if *writeGoldenLog {
		return
	}
	seen, defaults := map[protoreflect.FullName]bool{}, settings.Values{}
	for level := rpc.FirstLevel; level <= rpc.LatestLevel; level++ {
		var r replayer
		for i, record := range readGoldenLog(t, level) {
			if len(record) == 0 {
				r = replayer{state: New()}
				continue
			}
			edit := new(rpc.Edit)
			equal(t, "decoding", proto.Unmarshal(record[4:], edit), nil)
			if !bytes.Equal(r.apply(edit), record[:4]) {
				t.Fatalf("record %d of level %d has a new meaning. New behaviour needs a new request or field.\n%v", i, level, edit)
			}
			noteFields(edit.ProtoReflect(), seen)
			maps.Copy(defaults, edit.GetRaiseLevel().GetDefaults())
		}
		checkCovered(t, level, new(rpc.Edit).ProtoReflect().Descriptor(), seen)
	}
	for _, setting := range settings.All() {
		if _, logged := defaults[setting.Name]; !logged {
			t.Errorf("no level logs the default of %s: a new setting needs a new feature level", setting.Name)
		}
	}
}

func readGoldenLog(t *testing.T, level rpc.Level) (records [][]byte) {
	file, err := os.Open(goldenLogPath(level))
	equal(t, "opening", err, nil)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	equal(t, "unzipping", err, nil)
	data, err := io.ReadAll(unzipped)
	equal(t, "reading", err, nil)
	for len(data) > 0 {
		length, n := binary.Uvarint(data)
		records, data = append(records, data[n:n+int(length)]), data[n+int(length):]
	}
	return records
}

// noteFields adds the names of the fields and enum values that a message uses.
func noteFields(message protoreflect.Message, seen map[protoreflect.FullName]bool) {
	for field, value := range message.Range {
		seen[field.FullName()] = true
		switch {
		case field.IsMap():
		case field.Enum() != nil:
			if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
				seen[known.FullName()] = true
			}
		case field.Message() != nil && field.IsList():
			for i := range value.List().Len() {
				noteFields(value.List().Get(i).Message(), seen)
			}
		case field.Message() != nil:
			noteFields(value.Message(), seen)
		}
	}
}

// checkCovered wants all that may be logged at a level in the golden logs up to it.
// So it also fails for a new field that lacks its `since`.
func checkCovered(t *testing.T, level rpc.Level, message protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if rpc.Since(field) > level || !isLogged(field) {
			continue
		}
		if !seen[field.FullName()] {
			t.Errorf("no golden log up to level %d has %s: give it the next level with `since`, and record that level's log", level, field.FullName())
			continue
		}
		if field.Message() != nil && !field.IsMap() {
			checkCovered(t, level, field.Message(), seen)
		}
		for j := 1; field.Enum() != nil && j < field.Enum().Values().Len(); j++ {
			if name := field.Enum().Values().Get(j).FullName(); !seen[name] {
				t.Errorf("no golden log up to level %d has %s: an old namenode would misread it, so use a new field", level, name)
			}
		}
	}
}

func isLogged(field protoreflect.FieldDescriptor) bool {
	request := new(rpc.Request)
	if field.ContainingOneof() != request.ProtoReflect().Descriptor().Oneofs().ByName("op") {
		return field.FullName() != "dfs.Caller.token"
	}
	request.ProtoReflect().Mutable(field)
	return request.IsChange()
}

// recorded has the golden log that is being made.
var recorded struct {
	sync.Mutex
	data []byte
	logs map[string]int // by test
}

func ignoreEdit(*rpc.Edit) {}

// recorderFor returns what keeps a cluster's edits for the golden log. It takes the first few clusters of
// each test, and the first edits of each, so that the file stays small.
func recorderFor(tb testing.TB) func(*rpc.Edit) {
	if !*writeGoldenLog {
		return ignoreEdit
	}
	const maxLogs, maxEdits, maxEditSize = 2, 1500, 4 << 10
	var edits []*rpc.Edit
	tb.Cleanup(func() {
		recorded.Lock()
		defer recorded.Unlock()
		test, _, _ := bytes.Cut([]byte(tb.Name()), []byte("/"))
		recorded.logs[string(test)]++
		if recorded.logs[string(test)] > maxLogs {
			return
		}
		recorded.data = appendField(recorded.data, nil)
		r := replayer{state: New()}
		for _, edit := range edits {
			encoded, _ := proto.Marshal(edit) // the tests' strings are UTF-8
			recorded.data = appendField(recorded.data, append(r.apply(edit), encoded...))
		}
	})
	return func(edit *rpc.Edit) {
		if len(edits) < maxEdits && proto.Size(edit) <= maxEditSize {
			edits = append(edits, proto.CloneOf(edit))
		}
	}
}

func TestMain(m *testing.M) {
	recorded.logs = map[string]int{}
	if m.Run() != 0 || !*writeGoldenLog {
		return
	}
	var zipped bytes.Buffer
	w, _ := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	_, _ = w.Write(recorded.data) // to memory
	_ = w.Close()
	if _, err := os.Stat(goldenLogPath(rpc.LatestLevel)); err == nil {
		panic("this level has a golden log: raise rpc.LatestLevel or, if the level is not released, delete that file first")
	}
	if err := os.WriteFile(goldenLogPath(rpc.LatestLevel), zipped.Bytes(), 0o644); err != nil {
		panic(err)
	}
}
