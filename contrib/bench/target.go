package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// target is a file system under test.
type target struct {
	name string
	// dir is any directory or, if peer is set, the folder of `peer up`.
	dir string
	// peer is the path of the script that started the system. Without it, the benchmark
	// cannot replace the mount, and does not know the system's processes.
	peer string
}

// root returns the directory in which the workloads run.
func (on target) root() string {
	if on.peer == "" {
		return on.dir
	}
	return filepath.Join(on.dir, "mnt")
}

// clientEnv returns the path of the shell variables that say how to reach dfs without its mount.
func (on target) clientEnv() string { return filepath.Join(on.dir, "client.env") }

func (on target) isDFS() bool {
	_, err := os.Stat(on.clientEnv())
	return on.peer != "" && err == nil
}

// control runs a command of the peer script, and returns what it prints.
func (on target) control(ctx context.Context, verb string) (string, error) {
	command := exec.CommandContext(ctx, on.peer, verb, on.dir)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("peer %s: %w: %s", verb, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(output), nil
}

// pids returns the processes of the system's servers and mount, if they are known.
func (on target) pids(ctx context.Context) (pids []int, err error) {
	if on.peer == "" {
		return nil, nil
	}
	output, err := on.control(ctx, "pids")
	if err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(output) {
		pid, err := strconv.Atoi(word)
		if err != nil {
			return nil, fmt.Errorf("peer pids: %w", err)
		}
		pids = append(pids, pid)
	}
	return pids, nil
}
