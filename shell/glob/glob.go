// Package glob reads Hadoop's file patterns: * and ?, classes such as [a-z] and
// [!a-z], groups such as {a,b/c}, which nest and may hold slashes, and \ before a
// character that means itself. A wildcard matches a leading dot, and never a slash.
package glob

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxSpelling bounds, in bytes, what the groups of one pattern may spell out.
const maxSpelling = 4 << 20

// Name is a pattern for one name of a path.
type Name struct {
	choices []string // without groups, as path.Match takes them
	wild    bool     // some choice has a wildcard
	grouped bool
}

// Compile reads a pattern for one name.
func Compile(pattern string) (Name, error) {
	choices, err := spell(pattern, func(string) bool { return true })
	if err != nil {
		return Name{}, err
	}
	name := Name{grouped: !slices.Equal(choices, []string{pattern})}
	for _, choice := range choices {
		var translated strings.Builder
		for rest := choice; rest != ""; {
			token, problem := firstToken(rest)
			if problem != "" {
				return Name{}, illegal(problem, pattern)
			}
			name.wild = name.wild || strings.IndexByte("*?[", token[0]) >= 0
			translated.WriteString(translate(token))
			rest = rest[len(token):]
		}
		if _, err := path.Match(translated.String(), ""); err != nil {
			return Name{}, illegal("Bad character class", pattern)
		}
		name.choices = append(name.choices, translated.String())
	}
	return name, nil
}

// Match says whether a name fits.
func (n Name) Match(name string) bool {
	return slices.ContainsFunc(n.choices, func(choice string) bool {
		fits, _ := path.Match(choice, name) // Compile has checked it
		return fits
	})
}

// IsPlain says whether the pattern has neither wildcards nor groups.
func (n Name) IsPlain() bool { return !n.wild && !n.grouped }

// Literals returns all the names that fit, or nil if there is a wildcard.
func (n Name) Literals() (names []string) {
	if !n.wild {
		for _, choice := range n.choices {
			names = append(names, Unescape(choice))
		}
	}
	return names
}

// Paths spells out the groups that hold a slash. Each result can be split at its slashes.
func Paths(pattern string) ([]string, error) {
	return spell(pattern, func(group string) bool { return strings.Contains(group, "/") })
}

// Unescape takes out the backslashes that make a character mean itself.
func Unescape(pattern string) string {
	var plain strings.Builder
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		plain.WriteByte(pattern[i])
	}
	return plain.String()
}

// spell replaces each chosen group with each of its alternatives, in order.
func spell(pattern string, chosen func(group string) bool) (spelled []string, err error) {
	budget := maxSpelling
	for pending := []string{pattern}; len(pending) > 0; {
		text := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		marks := findGroup(text, chosen)
		if marks == nil {
			spelled = append(spelled, text)
			continue
		}
		before, after := text[:marks[0]], text[marks[len(marks)-1]+1:]
		for i := len(marks) - 1; i > 0; i-- {
			choice := before + text[marks[i-1]+1:marks[i]] + after
			if budget -= len(choice) + 1; budget < 0 {
				return nil, illegal("Too many alternatives", pattern)
			}
			pending = append(pending, choice)
		}
	}
	return spelled, nil
}

// findGroup returns the offsets of the braces and the commas of the first
// outermost group that is chosen, or nil.
func findGroup(text string, chosen func(group string) bool) (marks []int) {
	for at, depth := 0, 0; at < len(text); {
		token, _ := firstToken(text[at:])
		switch {
		case token == "{":
			if depth++; depth == 1 {
				marks = []int{at}
			}
		case token == "," && depth == 1:
			marks = append(marks, at)
		case token == "}" && depth > 0:
			if depth--; depth == 0 && chosen(text[marks[0]:at]) {
				return append(marks, at)
			}
		}
		at += len(token)
	}
	return nil
}

// firstToken returns an escape, a class or one byte. The problem is what would be
// wrong with it in a pattern whose groups have been spelled out.
func firstToken(text string) (token, problem string) {
	switch text[0] {
	case '{':
		return "{", "Unclosed group"
	case '\\':
		if len(text) == 1 {
			return text, "Missing escaped character"
		}
		return text[:2], ""
	case '[':
		for i := 1; i < len(text) && text[i] != '['; i++ {
			switch text[i] {
			case ']':
				return text[:i+1], ""
			case '\\':
				i++
			}
		}
		return "[", "Unclosed character class"
	}
	return text[:1], ""
}

// translate rewrites a class for path.Match, which knows neither ! nor a dash at either end.
func translate(token string) string {
	if token[0] != '[' {
		return token
	}
	open, members := "[", token[1:len(token)-1]
	if strings.HasPrefix(members, "!") || strings.HasPrefix(members, "^") {
		open, members = "[^", members[1:]
	}
	if strings.HasPrefix(members, "-") {
		members = `\` + members
	}
	if rest, dash := strings.CutSuffix(members, "-"); dash && !strings.HasSuffix(rest, `\`) {
		members = rest + `\-`
	}
	return open + members + "]"
}

func illegal(problem, pattern string) error {
	return fmt.Errorf("%s: error parsing regexp: %s at pos %d: `%s`", "Illegal file pattern", problem, len(pattern), pattern)
}
