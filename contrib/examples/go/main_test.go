package main

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"dfs/test/cluster"
)

func TestTheGoAndCExamplesShareAFile(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	c.Run("gcc", "-Wall", "-Wextra", "-Werror", "-o", "append", filepath.Join(here, "../c/append.c"))

	t.Setenv("DFS_CLUSTER", c.ClientFile())
	printed, err := os.Create(filepath.Join(c.Dir, "printed"))
	if err != nil {
		t.Fatal(err)
	}
	defer printed.Close()
	stdout := os.Stdout
	os.Stdout = printed
	err = run(t.Context(), "/notes/today", "from Go")
	os.Stdout = stdout
	if got := c.Run("cat", "printed"); err != nil || got != "from Go\n" {
		t.Fatalf("the Go example prints %q, and fails with %v", got, err)
	}

	both := "from Go\nfrom C\n"
	want := fmt.Sprintf("%sCRC32C %08x\n", both, crc32.Checksum([]byte(both), crc32.MakeTable(crc32.Castagnoli)))
	if got := c.Shell(`./append $M/notes/today "from C"`); got != want {
		t.Errorf("the C example prints %q, not %q", got, want)
	}
}
