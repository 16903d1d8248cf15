package main

import "slices"

const (
	coreSet      = "core"
	toolsSet     = "tools"
	transferSet  = "transfer"
	overwriteSet = "overwrite"

	kib = 1 << 10
	mib = 1 << 20
)

var sets = []string{coreSet, toolsSet, transferSet, overwriteSet}

// The files of the scenarios, at a scale of 1.
var (
	large    = files{count: 1, least: 256 * mib, call: 128 * kib}
	synced   = files{count: 1, least: 128 * mib, call: 128 * kib, sync: true}
	dribbled = files{count: 1, least: 32 * mib, call: 4 * kib}
	small    = files{count: 800, least: 1000, most: 16_000, call: 128 * kib}
	crowded  = files{count: 800, least: 1000, most: 16_000, call: 128 * kib, threads: 16}
	streams  = files{count: 4, least: 32 * mib, call: 128 * kib, threads: 4}
	medium   = files{count: 40, least: 100_000, most: 10_000_000, call: 128 * kib}
	wide     = files{count: 1000, threads: 16, flat: true}
	existing = files{count: 1, least: 64 * mib, call: 128 * kib, sync: true}

	smallTree = tree{folder: "net", entries: 441}
	// The tools run on other trees than the core rows, so that tuning for one set does not flatter the other.
	libraryTree = tree{folder: "encoding", entries: 150}
	largeTree   = tree{folder: "cmd", entries: 1000}

	oneTable    = dataSet{files: 1, rows: 1 << 20}
	partitioned = dataSet{files: 100, rows: 1 << 12}

	journaled = database{journal: "delete", transactions: 300}
	// These are enough to fill the log, which SQLite copies to the database every 1,000 pages.
	loggedAhead = database{journal: "wal", transactions: 1500}
)

var scenarios = slices.Concat(coreScenarios, toolsScenarios, transferScenarios(viaMount, viaShell, viaWebHDFS), overwriteScenarios)

var coreScenarios = []scenario{
	{set: coreSet, large: true, rows: []row{
		{name: "write", title: "Large write, 128 KiB calls", unit: throughput, run: large.write},
		{name: "read", title: "First read of a large file", unit: throughput, cold: true, run: large.read},
		{name: "reread", title: "Cached read of a large file", unit: throughput, again: true, run: large.reread},
		{name: "random", title: "First random 4 KiB reads", unit: rate, cold: true, run: large.readAtRandom},
	}},
	{set: coreSet, large: true, rows: []row{{name: "write-fsync", title: "Large write, then fsync", unit: throughput, run: synced.write}}},
	{set: coreSet, large: true, rows: []row{{name: "write-4k", title: "Large write, 4 KiB calls", unit: throughput, run: dribbled.write}}},
	{set: coreSet, rows: []row{{name: "append", title: "Append 200 bytes, fsync", unit: rate, run: appendAndSync}}},
	{set: coreSet, trash: true, rows: []row{
		{name: "create", title: "Create files of 1 to 16 KB", unit: rate, run: perFile(small, small.write)},
		{name: "list", title: "First listing, with stat", unit: rate, cold: true, run: small.list},
		{name: "missing", title: "Looking for missing names", unit: rate, cold: true, run: small.lookForMissing},
		{name: "read-small", title: "First read of small files, in order", unit: rate, cold: true, run: perFile(small, small.read)},
		{name: "shuffled", title: "The same, shuffled", unit: rate, cold: true, run: perFile(small, small.readShuffled)},
		{name: "rename", title: "Rename", unit: rate, run: small.rename},
		{name: "delete", title: "Delete a tree", unit: rate, run: small.remove},
	}},
	{set: coreSet, rows: []row{
		{name: "create-16", title: "Create files from 16 threads", unit: rate, run: perFile(crowded, crowded.write)},
	}},
	{set: coreSet, long: true, rows: []row{
		{name: "tar", title: "`tar -x` of a source tree", unit: duration, run: smallTree.copying(`mkdir tree && tar -xf "$1/tree.tar" -C tree`)},
		{name: "grep", title: "First `grep -r` of it", unit: duration, cold: true, run: smallTree.query(`grep -r -c Copyright tree`)},
		{name: "regrep", title: "The same again", unit: duration, again: true, run: smallTree.query(`grep -r -c Copyright tree`)},
	}},
}

// checkout returns the scenario of a developer's work on a tree. The suffixes tell its rows from another tree's.
func checkout(tr tree, nameSuffix, titleSuffix string) scenario {
	rows := []row{
		{name: "git-clone", title: "`git clone`", run: tr.gitClone},
		{name: "git-status", title: "First `git status`", prepare: refreshIndex, cold: true, run: gitStatus},
		{name: "git-restatus", title: "`git status` again", again: true, run: gitStatus},
		{name: "make", title: "First `make`, nothing to do", prepare: tr.build, cold: true, run: makeNothing},
		{name: "rsync-idle", title: "First `rsync -a`, nothing to copy", prepare: tr.mirror, cold: true, run: tr.rsyncNothing},
		{name: "find", title: "First `find -name`", cold: true, run: tr.query(`find tree -name '*.go'`)},
		{name: "du", title: "First `du`", cold: true, run: tr.query(`du -a --inodes --exclude .git tree`)},
	}
	for i := range rows {
		rows[i].name += nameSuffix
		rows[i].title += titleSuffix
		rows[i].unit = duration
	}
	return scenario{set: toolsSet, long: true, rows: rows}
}

var toolsScenarios = []scenario{
	checkout(libraryTree, "", ", small tree"),
	checkout(largeTree, "-large", ", large tree"),
	{set: toolsSet, long: true, rows: []row{
		{name: "rsync", title: "`rsync -a`, small tree", unit: duration, run: libraryTree.copying(`rsync -a "$1/tree" .`)},
	}},
	{set: toolsSet, long: true, rows: []row{
		{name: "cp", title: "`cp -a`, small tree", unit: duration, run: libraryTree.copying(`cp -a "$1/tree" .`)},
		{name: "zip", title: "First `zip -r` of it, onto the same mount", unit: duration, cold: true, run: libraryTree.zip},
	}},
	{set: toolsSet, long: true, large: true, noWarmUp: true, rows: []row{
		{name: "import", title: "First Python import of pyarrow", unit: duration, prepare: copyEnvironment, cold: true, run: importing("pyarrow.parquet")},
		{name: "import-many", title: "First Python import of pip", unit: duration, cold: true, run: importing("pip._internal.commands.install")},
		{name: "reimport", title: "That import again", unit: duration, again: true, run: importing("pip._internal.commands.install")},
	}},
	{set: toolsSet, long: true, large: true, noWarmUp: true, rows: []row{
		{name: "parquet", title: "First Parquet scan of one file", unit: duration, prepare: oneTable.copy, cold: true, run: oneTable.scan},
	}},
	{set: toolsSet, long: true, large: true, noWarmUp: true, rows: []row{
		{name: "parquet-many", title: "First Parquet scan of 100 files", unit: duration, prepare: partitioned.copy, cold: true, run: partitioned.scan},
	}},
	{set: toolsSet, long: true, large: true, rows: []row{
		{name: "writers", title: "Four large writes at once", unit: throughput, run: streams.write},
		{name: "readers", title: "Four first reads at once", unit: throughput, cold: true, run: streams.read},
	}},
	{set: toolsSet, long: true, large: true, rows: []row{
		{name: "write-medium", title: "Write files of 100 KB to 10 MB", unit: throughput, run: medium.write},
		{name: "read-medium", title: "First read of them", unit: throughput, cold: true, run: medium.read},
	}},
	{set: toolsSet, long: true, rows: []row{
		{name: "create-wide", title: "Create empty files in one directory", unit: rate, run: perFile(wide, wide.write)},
		{name: "list-wide", title: "First listing of it, with stat", unit: rate, cold: true, run: wide.list},
	}},
}

var overwriteScenarios = []scenario{
	overwriting("overwrite-4k", "Random 4 KiB writes, then fsync", existing.write, scatter{file: existing, writes: 8192}.run),
	overwriting("overwrite-fsync", "Random 4 KiB writes, fsync after each", existing.write, scatter{file: existing, writes: 500, syncEach: true}.run),
	overwriting("sqlite", "SQLite transactions, rollback journal", journaled.create, journaled.update),
	overwriting("sqlite-wal", "SQLite transactions, WAL", loggedAhead.create, loggedAhead.update),
}

// overwriting returns the scenario of one row, which changes in place what prepare has made.
func overwriting(name, title string, prepare, run func(*turn) error) scenario {
	return scenario{set: overwriteSet, large: true, overwrite: true, rows: []row{
		{name: name, title: title, unit: rate, prepare: prepare, cold: true, run: run},
	}}
}

func allRows() (all []row) {
	for _, s := range scenarios {
		all = append(all, s.rows...)
	}
	return all
}

// names returns all that -rows accepts.
func names() []string {
	all := slices.Clone(sets)
	for _, r := range allRows() {
		all = append(all, r.name)
	}
	return all
}
