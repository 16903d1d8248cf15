package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"dfs/client"
)

func (c *cluster) clientNoting(sessionFile string) *client.Client {
	noting := must(client.New(client.Config{Namenodes: c.namenodes, SessionFile: sessionFile}))
	c.t.Cleanup(func() { noting.Close() })
	return noting
}

// The path may lead elsewhere by the first change: into the mount itself, if that covers it.
func TestASuccessorFreesTheFilesOfTheSessionThatWasNoted(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t, 1), t.TempDir()
	before, after := filepath.Join(dir, "before"), filepath.Join(dir, "after")
	check(t, os.Mkdir(before, 0o700))
	first := c.clientNoting(filepath.Join(before, "session"))
	check(t, os.Rename(before, after))
	leased := must(first.Create(ctx, "f"))
	must(leased.WriteString("one "))
	check(t, leased.Sync())

	f := must(c.clientNoting(filepath.Join(after, "session")).OpenFile(ctx, "f", os.O_WRONLY|os.O_APPEND, 0))
	_, err := f.WriteString("two")
	check(t, err)
	check(t, f.Close())
	c.expect("f", []byte("one two"))
}

func TestASessionIsNotNotedThroughALink(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t, 1), t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "session")
	check(t, os.WriteFile(target, []byte("precious"), 0o600))
	check(t, os.Symlink(target, link))
	check(t, c.clientNoting(link).Mkdir(ctx, "d", 0o755))
	same(t, must(os.ReadFile(target)), []byte("precious"))
}
