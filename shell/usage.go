package shell

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"dfs/rpc"
)

// The commands that add up space.

func (c *invocation) du() error {
	rows := &table{invocation: c}
	defer rows.flush()
	if c.flags.has("v") {
		rows.header = []string{"SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"}
	}
	add := func(it item) error {
		usage, err := c.summarize(it)
		if err == nil {
			rows.add(c.size(usage.Bytes), c.size(usage.RawBytes), it.shown)
		}
		return err
	}
	return c.each(c.argsOrHome(), func(it item) error {
		if it.isDir() && !c.flags.has("s") {
			return c.visitEntries(it, add)
		}
		return add(it)
	})
}

func (c *invocation) df() error {
	rows := &table{invocation: c, header: []string{"Filesystem", "Size", "Used", "Available", "Use%"}, right: true}
	defer rows.flush()
	if len(c.args) == 0 {
		c.args = []string{"/"}
	}
	return c.each(c.args, func(it item) error {
		space, err := c.dfs.Space(c.ctx, it.path)
		if err != nil {
			return err
		}
		used := space.TotalBytes - min(space.FreeBytes, space.TotalBytes)
		percent := math.Round(100 * float64(used) / float64(max(space.TotalBytes, 1)))
		rows.add(it.volume.uri("/"), c.size(space.TotalBytes), c.size(used), c.size(space.FreeBytes), fmt.Sprint(percent, "%"))
		return nil
	})
}

// column is one of -count's.
type column struct {
	heading string
	width   int
	cell    func(item, *rpc.Usage) string
}

func (c *invocation) count() error {
	columns, err := c.countColumns()
	if err != nil {
		return err
	}
	row := func(cell func(column) string, last string) {
		var line strings.Builder
		for _, column := range columns {
			fmt.Fprintf(&line, "%*s ", column.width, cell(column))
		}
		c.print(line.String()+last, "\n")
	}
	if c.flags.has("x") && (c.flags.has("q") || c.flags.has("u")) {
		c.printLine("q or u option is given, the -x option is ignored.")
	}
	if c.flags.has("v") {
		row(func(column column) string { return column.heading }, "PATHNAME")
	}
	return c.each(c.args, func(it item) error {
		usage, err := c.summarize(it)
		if err == nil {
			row(func(column column) string { return column.cell(it, usage) }, it.shown)
		}
		return err
	})
}

func (c *invocation) countColumns() (columns []column, err error) {
	if c.flags.has("s") {
		return nil, hadoopError("-s: dfs does not count what snapshots hold: see dfs snapshot diff")
	}
	quotas := c.flags.has("q") || c.flags.has("u")
	byType := quotas && c.flags.has("t")
	if byType {
		columns, err = c.storageColumns(strings.ToUpper(cmp.Or(c.flags["t"], "all")))
	} else if quotas {
		columns = slices.Concat(
			c.quotaColumns("QUOTA", 12, 15, func(u *rpc.Usage) (*uint64, uint64) { return u.QuotaFiles, u.Files }),
			c.quotaColumns("SPACE_QUOTA", 15, 15, func(u *rpc.Usage) (*uint64, uint64) { return u.QuotaBytes, u.Bytes }))
	}
	if !byType && !c.flags.has("u") {
		columns = append(columns,
			column{"DIR_COUNT", 12, func(_ item, u *rpc.Usage) string { return c.size(u.Directories) }},
			column{"FILE_COUNT", 12, func(_ item, u *rpc.Usage) string { return c.size(u.Files) }},
			column{"CONTENT_SIZE", 18, func(_ item, u *rpc.Usage) string { return c.size(u.Bytes) }})
	}
	if c.flags.has("e") {
		columns = append(columns, column{"ERASURECODING_POLICY", 20, func(it item, _ *rpc.Usage) string {
			if it.isFile() && it.attr.Coding == nil {
				return it.coding()
			}
			return "EC:" + it.coding()
		}})
	}
	return columns, err
}

// quotaColumns returns the columns for a limit, which may be nil, and for what is left of it.
func (c *invocation) quotaColumns(heading string, width, leftWidth int, read func(*rpc.Usage) (limit *uint64, used uint64)) []column {
	return []column{
		{heading, width, func(_ item, usage *rpc.Usage) string {
			if limit, _ := read(usage); limit != nil {
				return c.size(*limit)
			}
			return "none"
		}},
		{"REM_" + heading, leftWidth, func(_ item, usage *rpc.Usage) string {
			limit, used := read(usage)
			switch {
			case limit == nil:
				return "inf"
			case used > *limit:
				return "-" + c.size(used-*limit)
			}
			return c.size(*limit - used)
		}},
	}
}

// storageColumns returns the columns for HDFS's storage types. They show no quota, as dfs has no such types.
func (c *invocation) storageColumns(list string) (columns []column, err error) {
	known := []string{"SSD", "DISK", "ARCHIVE", "PROVIDED", "NVDIMM"}
	types := strings.Split(list, ",")
	if list == "ALL" {
		types = known
	}
	for _, name := range types {
		if !slices.Contains(known, name) && name != "RAM_DISK" {
			return nil, usageErrorf("%s is not a storage type", name)
		}
		columns = append(columns, c.quotaColumns(name+"_QUOTA", 14, 18, func(*rpc.Usage) (*uint64, uint64) { return nil, 0 })...)
	}
	return columns, nil
}
