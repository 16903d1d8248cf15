package shell

import (
	"regexp"
	"strings"

	"dfs/rpc"
)

func (c *invocation) chattr() error {
	text := c.shift()
	if !regexp.MustCompile(`^[-+][ai]+$`).MatchString(text) {
		return usageErrorf("'%s' is not + or -, followed by a, i or both.", text)
	}
	changed := func(letter string, isSet bool) bool {
		if strings.Contains(text, letter) {
			return text[0] == '+'
		}
		return isSet
	}
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		if !it.canBeProtected() && it.depth > 0 {
			return nil
		}
		old := it.attr.Protection
		wanted := &rpc.Protection{AppendOnly: changed("a", old.GetAppendOnly()), Immutable: changed("i", old.GetImmutable())}
		_, err := c.dfs.ByRef().SetProtection(c.ctx, &rpc.SetProtection{Ref: it.ref(), Protection: wanted})
		return err
	}))
}

func (c *invocation) lsattr() error {
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		flags := []byte("--")
		if it.attr.Protection.GetImmutable() {
			flags[0] = 'i'
		}
		if it.attr.Protection.GetAppendOnly() {
			flags[1] = 'a'
		}
		c.printLine("%s %s", flags, it.shown)
		return nil
	}))
}

func (it item) canBeProtected() bool { return it.isFile() || it.isDir() }
