package main

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/protobuf/proto"

	"dfs/internal/pki"
	"dfs/rpc"
)

func TestInvitationWrappedAtThePrompt(t *testing.T) {
	want := &rpc.Invitation{Seed: make([]byte, 32), Role: "datanode"}
	text, err := pki.FormatInvitation(want)
	if err != nil {
		t.Fatal(err)
	}
	// A terminal gives no end of file, so nothing may be read after the last line.
	terminal := io.MultiReader(strings.NewReader(`"`+text[:20]+"\r\n  "+text[20:]+"\"\n"), iotest.ErrReader(io.ErrNoProgress))
	if got, err := readPastedInvitation(terminal, io.Discard); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := readPastedInvitation(strings.NewReader(text[:20]+"\n\n"+text[20:]), io.Discard); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("half an invitation gave %v", err)
	}
}
