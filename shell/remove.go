package shell

import (
	"bufio"
	"fmt"
	"path"
	"strings"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

// safeLimit is the most files that -safely deletes for good without asking.
const safeLimit = 100

func (c *call) rm() error {
	options := client.RemoveOptions{Tree: c.flags.has("r") || c.flags.has("R"), SkipTrash: c.flags.has("skipTrash")}
	answers, trashing := bufio.NewScanner(c.Stdin), map[string]bool{}
	remove := existing(func(it item) error {
		if err := it.mustNotBeDir(); err != nil && !options.Tree {
			return err
		}
		dir := path.Dir(it.path)
		if _, known := trashing[dir]; !known && !options.SkipTrash {
			trashing[dir], _ = c.dfs.KeepsTrash(c.ctx, dir) // a failure will be the removal's too
		}
		if !trashing[dir] && c.flags.has("safely") {
			if sure, err := c.confirm(it, answers); !sure {
				return err
			}
		}
		err := c.dfs.RemoveWith(c.ctx, it.path, options)
		switch {
		case err != nil:
		case trashing[dir]:
			c.warn(fmt.Sprintf("Moved: '%s' to trash; to undo: %s", it.shown, printable.Shell("dfs", "trash", "restore", it.uri())))
		default:
			c.say("Deleted %s", it.shown)
		}
		return err
	})
	return c.visitAll(c.expandAll(c.args, lookup{unmatched: c.flags.has("f")}), func(it item) error {
		if err := remove(it); !isAbsent(err) || !c.flags.has("f") {
			return err
		}
		return nil
	})
}

func (c *call) confirm(tree item, answers *bufio.Scanner) (bool, error) {
	usage, err := c.summarize(tree)
	if err != nil || usage.Files <= safeLimit {
		return err == nil, err
	}
	for {
		fmt.Fprintf(c.Stderr, "Proceed deleting %d files? (Y or N) ", usage.Files)
		answered := answers.Scan()
		switch answer := strings.ToLower(strings.TrimSpace(answers.Text())); {
		case answer == "y" || answer == "yes":
			return true, nil
		case answer == "n" || answer == "no" || !answered:
			c.warn("Delete aborted at user request.", "")
			return false, nil
		default:
			c.warn("Invalid input: " + answer)
		}
	}
}

func (c *call) rmdir() error {
	return c.visitAll(c.expandAll(c.args, lookup{}), func(it item) error {
		switch err := it.mustBeDir(); {
		case err != nil:
			return err
		case it.attr.Children > 0 && c.flags.has("-ignore-fail-on-non-empty"):
			return nil
		}
		err := c.remove(client.LinkRef(it.path), rpc.Remove_DIRECTORY)
		if rpc.CodeOf(err) == rpc.Code_NOT_EMPTY && it.attr.Children > 0 {
			return failf("`%s': Directory is not empty", it.shown)
		}
		return err
	})
}

func (c *call) expunge() error {
	if uri := c.flags["fs"]; uri != "" {
		if _, err := c.place(uri, onCluster); err != nil {
			return err
		}
	}
	if !c.flags.has("immediate") {
		return nil // the namenode removes what has expired, and this machine's clock may be wrong
	}
	_, _, err := c.dfs.EmptyTrash(c.ctx, client.EmptyOptions{})
	return err
}
