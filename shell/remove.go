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

func (c *invocation) rm() error {
	options := client.RemoveOptions{Tree: c.flags.has("r") || c.flags.has("R"), SkipTrash: c.flags.has("skipTrash")}
	answers, trashing := bufio.NewScanner(c.Stdin), map[string]bool{}
	remove := existing(func(it item) error {
		if it.isDir() && !options.Tree {
			return it.mustNotBeDir()
		}
		dir := path.Dir(it.path)
		if _, known := trashing[dir]; !known && !options.SkipTrash {
			trashing[dir], _ = c.dfs.KeepsTrash(c.ctx, dir) // if this fails, the removal fails too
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
			c.stderr.print(fmt.Sprintf("Moved: '%s' to trash; to undo: %s", it.shown, printable.Shell("dfs", "trash", "restore", it.uri())))
		default:
			c.printLine("Deleted %s", it.shown)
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

func (c *invocation) confirm(tree item, answers *bufio.Scanner) (bool, error) {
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
			c.stderr.print("Delete aborted at user request.", "")
			return false, nil
		default:
			c.stderr.print("Invalid input: " + answer)
		}
	}
}

func (c *invocation) rmdir() error {
	return c.visitAll(c.expandAll(c.args, lookup{}), func(it item) error {
		if err := it.mustBeDir(); err != nil {
			return err
		}
		if it.attr.Children > 0 && c.flags.has("-ignore-fail-on-non-empty") {
			return nil
		}
		err := c.remove(client.LinkRef(it.path), rpc.Remove_DIRECTORY)
		if rpc.CodeOf(err) == rpc.Code_NOT_EMPTY && it.attr.Children > 0 {
			return hadoopErrorf("`%s': Directory is not empty", it.shown)
		}
		return err
	})
}

func (c *invocation) expunge() error {
	if uri := c.flags["fs"]; uri != "" {
		if _, err := c.parseLocation(uri, onCluster); err != nil {
			return err
		}
	}
	if !c.flags.has("immediate") {
		return nil // the namenode removes what has expired, and this machine's clock may be wrong
	}
	_, _, err := c.dfs.EmptyTrash(c.ctx, client.EmptyOptions{})
	return err
}
