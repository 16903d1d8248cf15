// Package version says which release this program is, and which commit it was built from.
// The commands, the metrics, the datanodes' registrations and the packages all take the version from here.
package version

import "runtime/debug"

// Number is the version of this tree. CHANGELOG.md has a section for it.
const Number = "0.3.1"

// commit is set by the linker in `make build` and in packages: -X dfs/internal/version.commit=HASH.
var commit string

// Commit returns the commit that the program was built from, or "unknown".
// It ends in "-dirty" if the tree had uncommitted changes.
func Commit() string {
	if commit != "" {
		return commit
	}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return commitOf(nil)
	}
	return commitOf(build.Settings)
}

// commitOf finds the commit in Go's build information. A build with -buildvcs=false has none.
func commitOf(settings []debug.BuildSetting) string {
	const digits = 12
	values := map[string]string{}
	for _, setting := range settings {
		values[setting.Key] = setting.Value
	}
	hash := values["vcs.revision"]
	if hash == "" {
		return "unknown"
	}
	hash = hash[:min(len(hash), digits)]
	if values["vcs.modified"] == "true" {
		return hash + "-dirty"
	}
	return hash
}
