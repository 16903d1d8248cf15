package shell

import (
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"dfs/internal/owners"
	"dfs/rpc"
)

// modeChange returns the mode that a file is to have.
type modeChange func(mode uint32, isDir bool) uint32

// parseMode reads an octal mode, or clauses such as u+rwX,go-w.
func parseMode(text string) (modeChange, bool) {
	if digits := regexp.MustCompile(`^\s*\+?([01]?[0-7]{3})\s*$`).FindStringSubmatch(text); digits != nil {
		bits, _ := strconv.ParseUint(digits[1], 8, 32)
		return func(mode uint32, isDir bool) uint32 {
			if isDir { // as with chmod(1), a directory keeps its setgid bit
				return mode&syscall.S_ISGID | uint32(bits)
			}
			return uint32(bits)
		}, true
	}
	var clauses [][]string
	syntax := regexp.MustCompile(`^\s*([ugoa]*)[-+=]*([-+=])([rwxXt]+)\s*$`)
	for clause := range strings.SplitSeq(strings.TrimRight(text, ", "), ",") {
		parts := syntax.FindStringSubmatch(clause)
		if parts == nil {
			return nil, false
		}
		clauses = append(clauses, parts)
	}
	return func(mode uint32, isDir bool) uint32 {
		runnable := isDir || mode&0o111 != 0
		for _, parts := range clauses {
			mode = applyClause(mode, parts[1], parts[2], parts[3], runnable)
		}
		return mode
	}, true
}

var modeLetters = map[rune]uint32{'u': 0o700, 'g': 0o070, 'o': 0o1007, 'a': 0o1777, 'r': 0o444, 'w': 0o222, 'x': 0o111, 'X': 0o111, 't': 0o1000}

func applyClause(mode uint32, who, operator, what string, runnable bool) uint32 {
	var scope, bits uint32
	if who == "" {
		who = "a"
	}
	for _, letter := range who {
		scope |= modeLetters[letter]
	}
	for _, letter := range what {
		if letter != 'X' || runnable {
			bits |= modeLetters[letter] & scope
		}
	}
	switch operator {
	case "+":
		return mode | bits
	case "-":
		return mode &^ bits
	}
	return mode&^scope | bits
}

func (c *invocation) chmod() error {
	text := c.shift()
	change, ok := parseMode(text)
	if !ok {
		return usageErrorf("chmod : mode '%s' does not match the expected pattern.", text)
	}
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		old := it.attr.Mode & 0o7777
		if mode := change(old, it.isDir()); mode != old && !it.isSymlink() {
			return c.changeAttr("permissions", it, &rpc.AttrChange{Mode: &mode})
		}
		return nil
	}))
}

func (c *invocation) changeAttr(what string, it item, change *rpc.AttrChange) error {
	if err := c.setAttr(it.ref(), change); err != nil {
		return hadoopErrorf("changing %s of '%s': %s", what, it.shown, describe(err))
	}
	return nil
}

const ownerName = `[-+_./@$a-zA-Z0-9]`

func (c *invocation) chown() error {
	text := c.shift()
	names := regexp.MustCompile(`^\s*(` + ownerName + `*)(?::(` + ownerName + `*))?\s*$`).FindStringSubmatch(text)
	switch {
	case names == nil:
		return usageErrorf("'%s' does not match expected pattern for [owner][:group].", text)
	case names[1] == "" && names[2] == "":
		return usageErrorf("'%s' does not specify owner or group.", text)
	}
	return c.setOwner(names[1], names[2])
}

func (c *invocation) chgrp() error {
	text := c.shift()
	if !regexp.MustCompile(`^\s*` + ownerName + `+\s*$`).MatchString(text) {
		return usageErrorf("'%s' does not match expected pattern for group", text)
	}
	return c.setOwner("", strings.TrimSpace(text))
}

// setOwner sets the owner and the group. An empty name leaves that one as it is.
func (c *invocation) setOwner(user, group string) (err error) {
	change := new(rpc.AttrChange)
	if user != "" {
		change.Uid, err = owners.UserID(user)
	}
	if group != "" && err == nil {
		change.Gid, err = owners.GroupID(group)
	}
	if err != nil {
		return err
	}
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		if (user == "" || *change.Uid == it.attr.Uid) && (group == "" || *change.Gid == it.attr.Gid) {
			return nil
		}
		return c.changeAttr("ownership", it, change)
	}))
}
