package shell

import (
	"slices"
	"strings"

	"dfs/shell/glob"
)

// term is a part of an expression. The next term is tried only if this one returns true.
type term func(item) bool

func (c *invocation) find() error {
	var expression []string
	if start := slices.IndexFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); start >= 0 {
		c.args, expression = c.args[:start], c.args[start:]
	}
	terms, err := c.parseTerms(expression)
	if err != nil {
		return err
	}
	var walk itemFunc
	var above []item
	walk = func(it item) (err error) {
		if it.isSymlink() && c.flags.has("L") {
			if it, err = it.lookUp(true); err != nil {
				return err
			}
		}
		for _, holds := range terms {
			if !holds(it) {
				break
			}
		}
		if !it.isDir() {
			return nil
		}
		if loop := slices.IndexFunc(above, it.isSame); loop >= 0 {
			c.stderr.print("Infinite loop ignored: " + it.shown + " -> " + above[loop].shown)
			return nil
		}
		above = append(above, it)
		defer func() { above = above[:len(above)-1] }()
		return c.visitEntries(it, walk)
	}
	return c.visitAll(c.expandAll(c.argsOrHome(), lookup{follow: c.flags.has("H") || c.flags.has("L")}), existing(walk))
}

// parseTerms reads an expression. Its only operator is "and", so brackets change nothing.
func (c *invocation) parseTerms(words []string) (terms []term, err error) {
	printer := func(ending string) term {
		return func(it item) bool {
			c.print(it.shown, ending)
			return true
		}
	}
	prints := false
	for ; len(words) > 0; words = words[1:] {
		switch word := words[0]; word {
		case "-a", "-and", "(", ")":
		case "-print":
			terms, prints = append(terms, printer("\n")), true
		case "-print0":
			terms, prints = append(terms, printer("\x00")), true
		case "-name", "-iname":
			words = words[1:]
			if len(words) == 0 {
				return nil, usageErrorf("%s needs a pattern", word)
			}
			named, err := nameTerm(words[0], word == "-iname")
			if err != nil {
				return nil, err
			}
			terms = append(terms, named)
		default:
			return nil, hadoopErrorf("Unexpected argument: %s", word)
		}
	}
	if !prints {
		terms = append(terms, printer("\n"))
	}
	return terms, nil
}

func nameTerm(text string, anyCase bool) (term, error) {
	fold := func(text string) string { return text }
	if anyCase {
		fold = strings.ToLower
	}
	pattern, err := glob.Compile(fold(text))
	return func(it item) bool { return pattern.Match(fold(it.name())) }, err
}
