// Package deploy tests clusters of several machines, set up as docs/deploy.md says.
package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/test/hosts"
)

func TestMain(m *testing.M) { hosts.Main(m) }

// step is a command of the guide, on one host.
type step struct{ host, command string }

var prompt = regexp.MustCompile(`^([a-z0-9,]+)# (.+)$`)

// readGuide returns the steps under each heading.
func readGuide(t testing.TB) map[string][]step {
	text, err := os.ReadFile("../../docs/deploy.md")
	check(t, err)
	sections := map[string][]step{}
	heading, inBlock := "", false
	for line := range strings.SplitSeq(string(text), "\n") {
		switch match := prompt.FindStringSubmatch(line); {
		case strings.HasPrefix(line, "```"):
			inBlock = !inBlock
		case !inBlock && strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		case inBlock && match == nil:
			t.Fatalf("this line of the guide has no prompt: %s", line)
		case inBlock:
			for host := range strings.SplitSeq(match[1], ",") {
				sections[heading] = append(sections[heading], step{host, match[2]})
			}
		}
	}
	return sections
}

func TestEverySectionOfTheGuideIsFollowed(t *testing.T) {
	var sources []byte
	paths, _ := filepath.Glob("*_test.go")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		check(t, err)
		sources = append(sources, source...)
	}
	for heading := range readGuide(t) {
		if !strings.Contains(string(sources), fmt.Sprintf("follow(%q", heading)) {
			t.Errorf("no test follows %q", heading)
		}
	}
}

var check = require.OK

// site is a cluster on some of the guide's machines.
type site struct {
	*hosts.Network
	t     testing.TB
	guide map[string][]step
}

// The machines of the guide's cluster, and fewer for tests that need no racks.
const (
	wholeSite = "nn1 nn2 nn3 dn1 dn2 dn3 dn4 dn5 dn6 app1 app2"
	smallSite = "nn1 nn2 nn3 dn1 dn3 dn5 app1 app2"
)

func newSite(t testing.TB, machines string) *site {
	t.Helper()
	return setUpSite(t, hosts.New(t, strings.Fields(machines)...))
}

func setUpSite(t testing.TB, network *hosts.Network) *site {
	t.Helper()
	s := &site{Network: network, t: t, guide: readGuide(t)}
	s.follow("Start the first namenode")
	s.AdminOn("nn1")
	s.follow("Add namenodes")
	s.follow("Add datanodes")
	s.waitForAll()
	s.follow("Mount")
	return s
}

// follow runs a section's commands, but for those of machines that the site lacks.
func (s *site) follow(heading string, afterEach ...func()) (output string) {
	s.t.Helper()
	if len(s.guide[heading]) == 0 {
		s.t.Fatalf("the guide has no commands under %q", heading)
	}
	for _, step := range s.guide[heading] {
		if s.Has(step.host) {
			output += s.Host(step.host).Shell(step.command)
			for _, then := range afterEach {
				then()
			}
		}
	}
	return output
}

// waitForAll waits until every node that has joined is up, and every namenode votes.
func (s *site) waitForAll() {
	s.t.Helper()
	datanodes := slices.DeleteFunc(s.Others(), func(name string) bool { return !strings.HasPrefix(name, "dn") })
	s.WaitForStatus("every node to be up", func(status health.Status) bool {
		return !status.SafeMode && len(status.Datanodes) >= len(datanodes) &&
			!slices.ContainsFunc(status.Datanodes, func(node health.Datanode) bool { return node.State != "live" }) &&
			!slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.State == "down" || node.State == "learner" })
	})
}

func (s *site) leader() (name string) {
	s.t.Helper()
	s.WaitForStatus("a leader", func(status health.Status) bool {
		name = status.Leader
		return true
	})
	return name
}

// refuses runs a script that must fail, and say something.
func (s *site) refuses(host, script, message string) {
	s.t.Helper()
	if result := s.Host(host).Try(script); result.Status == 0 || !strings.Contains(result.Stderr, message) {
		s.t.Errorf("%s# %s: status %d, and %q; want a failure with %q", host, script, result.Status, result.Stderr, message)
	}
}

// await repeats a script until it succeeds.
func (s *site) await(host, script string) {
	s.t.Helper()
	s.WaitFor(host+"# "+script, func() bool { return s.Host(host).Try(script).Status == 0 })
}

// contains fails unless the text has each of the parts.
func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
