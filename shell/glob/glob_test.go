package glob

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, test := range []struct{ pattern, fit, unfit string }{
		{"*", ".hidden a \xff\n", ""},
		{"a?", "ab aż", "a abc"},
		{"[a-c]", "a c", "d -"},
		{"[!a-c]", "d ż", "b"},
		{"[^a]", "b", "a"},
		{"[-a]", "- a", "b"},
		{"[a-]", "- a", "b"},
		{`[\]{,]`, "] { ,", `\`},
		{"{a,b{c,d},}x", "ax bcx bdx x", "bx"},
		{"{[,}],b}", ", } b", "a"},
		{`\*\{a,b}`, "*{a,b}", "a xa"},
		{"a+(b)|$^.%;]", "a+(b)|$^.%;]", "ab"},
		{"\xff*", "\xffa", "\xfea"},
	} {
		name, err := Compile(test.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for want, names := range map[bool]string{true: test.fit, false: test.unfit} {
			for text := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ' ' }) {
				if name.Match(text) != want {
					t.Errorf("%q against %q is not %v", test.pattern, text, want)
				}
			}
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for pattern, problem := range map[string]string{
		"[a": "Unclosed character class", "[a[b]": "Unclosed character class", "{a,b": "Unclosed group", "{a{b}": "Unclosed group",
		`a\`: "Missing escaped character", "[]": "Bad character class", strings.Repeat("{a,b}", 40): "Too many alternatives",
	} {
		if _, err := Compile(pattern); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%q gives %v, not %q", pattern, err, problem)
		}
	}
}

func TestPathsSpellsOnlyGroupsWithSlashes(t *testing.T) {
	got, err := Paths(`/{a,b}/{c/{d,e},\{f,g{h/,i}}`)
	if want := []string{"/{a,b}/c/{d,e}", `/{a,b}/\{f`, "/{a,b}/gh/", "/{a,b}/gi"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, not %q", got, err, want)
	}
}

// randomPattern returns a glob, and a regular expression that means the same.
func randomPattern(random *rand.Rand, depth int) (pattern, expression string) {
	atoms := [][2]string{{"a", "a"}, {"ż", "ż"}, {"*", ".*"}, {"?", "."}, {`\,`, ","}, {"[a,]", "[a,]"}, {"[!a]", "[^a]"}}
	for range random.IntN(4) {
		if choice := random.IntN(len(atoms) + depth); choice < len(atoms) {
			pattern, expression = pattern+atoms[choice][0], expression+atoms[choice][1]
			continue
		}
		left, leftExpression := randomPattern(random, depth-1)
		right, rightExpression := randomPattern(random, depth-1)
		pattern, expression = pattern+"{"+left+","+right+"}", expression+"("+leftExpression+"|"+rightExpression+")"
	}
	return pattern, expression
}

func TestAgreesWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		pattern, expression := randomPattern(random, 2)
		name, err := Compile(pattern)
		if err != nil {
			t.Fatal(err)
		}
		model, text := regexp.MustCompile("^"+expression+"$"), ""
		for range 6 {
			if name.Match(text) != model.MatchString(text) {
				t.Fatalf("%q and %q disagree on %q", pattern, expression, text)
			}
			text += []string{"a", "ż", ","}[random.IntN(3)]
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, pattern := range []string{"a*", "{a,b/{c,d}}", `[!a-\]]?`, `\{`, "{[}]"} {
		f.Add(pattern, "a")
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		_, _ = Paths(pattern)
		if name, err := Compile(pattern); err == nil {
			if literals := name.Literals(); literals != nil && name.Match(text) != slices.Contains(literals, text) {
				t.Errorf("%q spells %q, but Match disagrees on %q", pattern, literals, text)
			}
		}
		var escaped []byte
		for _, char := range []byte(text) {
			escaped = append(escaped, '\\', char)
		}
		name, err := Compile(string(escaped))
		if err != nil || !name.IsPlain() || !name.Match(text) || Unescape(string(escaped)) != text {
			t.Errorf("%q does not mean %q alone: %v", escaped, text, err)
		}
	})
}
