package eager

import (
	"io/fs"
	"path"
	"strings"
)

// hasCPUQuota says whether this process's cgroup, or one above it, limits its CPU time.
// Polling would use up that time, and the process would then be stopped while it has work.
func hasCPUQuota(root fs.FS) bool {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without cgroups there is no quota
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		file, unlimited := "cpu.max", "max" // version 2 names no controllers
		if strings.Contains(","+controllers+",", ",cpu,") {
			file, unlimited = "cpu.cfs_quota_us", "-1"
		} else if controllers != "" {
			continue
		}
		// A container sees its own group at the top, under whatever name the line has.
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			limit, err := fs.ReadFile(root, path.Join("sys/fs/cgroup", controllers, group, file))
			if err == nil && !strings.HasPrefix(string(limit), unlimited) {
				return true
			}
			if group == "/" {
				break
			}
		}
	}
	return false
}
