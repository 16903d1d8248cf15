package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// tree returns a command and all below it.
func tree(top *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{top}
	for _, command := range top.Commands() {
		all = append(all, tree(command)...)
	}
	return all
}

func TestEveryCommandHasAnExampleOfItself(t *testing.T) {
	a := &app{}
	for _, command := range tree(a.rootCommand()) {
		if command.Short == "" || !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s has the summary %q and the example %q", command.CommandPath(), command.Short, command.Example)
		}
	}
	if a.mountHelperCommand().Example == "" {
		t.Error("mount.dfs has no example")
	}
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	mentions := func(text, word string) bool {
		return regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(word) + `($|[^\w-])`).MatchString(text)
	}
	sections := strings.Split(string(page), "\n## ")
	for _, top := range (&app{}).rootCommand().Commands() {
		at := slices.IndexFunc(sections, func(section string) bool {
			heading, _, _ := strings.Cut(section, "\n")
			return mentions(heading, top.CommandPath())
		})
		if at < 0 {
			t.Errorf("no heading names %s", top.CommandPath())
			continue
		}
		for _, command := range tree(top) {
			words := []string{command.Name()}
			command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
				if !flag.Hidden {
					words = append(words, "--"+flag.Name)
				}
			})
			for _, word := range words {
				if !mentions(sections[at], word) {
					t.Errorf("%s: its section lacks %s", command.CommandPath(), word)
				}
			}
		}
	}
}
