package main

import (
	"context"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/internal/version"
	"dfs/rpc"
	"dfs/test/cluster"
)

func TestEveryPartGivesTheSameVersion(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Settings: []string{"replication=1"}})
	if got := c.Run("dfs", "version"); !strings.HasPrefix(got, "dfs "+version.Number+" (commit unknown, ") {
		t.Errorf("a build without a commit prints %q", got)
	}
	status, err := c.Client().Admin().Status(context.Background(), &rpc.Empty{})
	require.OK(t, err)
	if got := status.Datanodes[0].Version; got != version.Number {
		t.Errorf("the datanode registered as %q", got)
	}
	response, err := http.Get(status.Http + "/metrics")
	require.OK(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.OK(t, err)
	if want := `dfs_info{name="nn1",role="namenode",version="` + version.Number + `"} 1`; !strings.Contains(string(metrics), want) {
		t.Errorf("the metrics lack %s", want)
	}
}

// The script runs in a repository of the test's own, as the tree under test need not be one.
func TestMakeAndThePackagesSetTheCommit(t *testing.T) {
	repository := t.TempDir()
	script := exec.Command("bash", "-euo", "pipefail", "-c", `
		cp ../../contrib/packaging/ldflags "$0"
		git -C "$0" init --quiet
		git -C "$0" -c user.name=test -c user.email=test@example.com commit --quiet --allow-empty --message first
		git -C "$0" tag v9.9.9
		git -C "$0" rev-parse --short=12 HEAD
		go build -ldflags "-s -w $("$0/ldflags")" -o "$0/dfs" .`, repository)
	var stderr strings.Builder
	script.Stderr = &stderr
	commit, err := script.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	got, err := exec.Command(filepath.Join(repository, "dfs"), "version").Output()
	require.OK(t, err)
	if want := "dfs " + version.Number + " (commit " + strings.TrimSpace(string(commit)) + ", "; !strings.HasPrefix(string(got), want) {
		t.Errorf("dfs version prints %q, want %q", got, want)
	}
}
