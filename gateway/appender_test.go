package gateway

import (
	"context"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/rpc"
)

type memoryFile struct{ text string }

func (f *memoryFile) Append(_ context.Context, p []byte) (int64, int, error) {
	offset := len(f.text)
	f.text += string(p)
	return int64(offset), len(p), nil
}

func (f *memoryFile) Retract(ctx context.Context, start, end int64) error {
	if ctx.Err() == nil {
		f.text = f.text[:start] + f.text[end:]
	}
	return ctx.Err()
}

func TestAnAppenderStopsAtItsLimitAndUndoesAfterItsRequestEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	file := &memoryFile{"old "}
	added := newAppender(ctx, file, 3)
	require.OK(t, added.copyFrom(strings.NewReader("new")))
	require.Code(t, added.copyFrom(strings.NewReader("!")), rpc.Code_QUOTA)
	cancel()
	added.undo()
	if file.text != "old " {
		t.Errorf("the file holds %q", file.text)
	}
}

func TestAnAppenderUndoesNothingAfterAnotherWritersBytes(t *testing.T) {
	file := new(memoryFile)
	added := newAppender(t.Context(), file, 100)
	require.OK(t, added.copyFrom(strings.NewReader("one ")))
	file.text += "other "
	require.Code(t, added.copyFrom(strings.NewReader("two")), rpc.Code_BUSY)
	added.undo()
	if file.text != "one other two" {
		t.Errorf("the file holds %q", file.text)
	}
}
