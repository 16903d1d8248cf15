package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// shell runs one of this program's scripts in dir, and returns the lines that it prints,
// sorted. The first argument, $1, is the local folder of the script's inputs.
func shell(ctx context.Context, dir, script string, args ...string) ([]string, error) {
	command := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir = dir
	command.Env = append(os.Environ(), "LC_ALL=C", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "MAKEFLAGS=")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %.500s%.500s", script, err, &stderr, output)
	}
	return slices.Sorted(strings.Lines(string(output))), nil
}

// script times a script in the turn's directory.
func (t *turn) script(script string, args ...string) (output []string, err error) {
	err = t.time(1, func() error {
		output, err = shell(t.ctx, t.dir, script, args...)
		return err
	})
	return output, err
}
