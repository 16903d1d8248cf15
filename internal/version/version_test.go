package version

import (
	"os"
	"regexp"
	"runtime/debug"
	"testing"

	"dfs/internal/require"
)

func TestTheCommitComesFromTheBuildInformation(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}
	for want, settings := range map[string][]debug.BuildSetting{
		"unknown":            {{Key: "GOOS", Value: "linux"}},
		"0123456789ab":       {revision, {Key: "vcs.modified", Value: "false"}},
		"0123456789ab-dirty": {revision, {Key: "vcs.modified", Value: "true"}},
	} {
		if got := commitOf(settings); got != want {
			t.Errorf("%v gives %q, want %q", settings, got, want)
		}
	}
}

func TestTheChangelogsNewestVersionIsThisOne(t *testing.T) {
	changelog, err := os.ReadFile("../../CHANGELOG.md")
	require.OK(t, err)
	if newest := regexp.MustCompile(`(?m)^## \d\S*`).Find(changelog); string(newest) != "## "+Number {
		t.Errorf("the changelog starts with %q, and the version is %s", newest, Number)
	}
}
