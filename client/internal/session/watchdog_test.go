package session

import (
	"context"
	"testing"
	"time"

	"dfs/internal/require"
)

func TestACallMovesFromASilentLeaderToTheNext(t *testing.T) {
	t.Parallel()
	first, second := startFake(t, true, nil), startFake(t, false, nil)
	s := connect(t, second, first)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expectAnswerFrom := func(want *fakeNamenode) {
		reply, err := s.Do(ctx, newQuery().request)
		require.OK(t, err)
		if string(reply.Value) != want.endpoint.Socket {
			t.Fatalf("%s answered, want %s", reply.Value, want.endpoint.Socket)
		}
	}
	expectAnswerFrom(first)
	first.silent.Store(true)
	second.leads.Store(true)
	expectAnswerFrom(second)
}
