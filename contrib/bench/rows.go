package main

import "slices"

const (
	coreSet  = "core"
	toolsSet = "tools"

	kib = 1 << 10
	mib = 1 << 20
)

var sets = []string{coreSet, toolsSet}

// The files of the scenarios, at a scale of 1.
var (
	large    = files{count: 1, least: 128 * mib, call: 128 * kib}
	synced   = files{count: 1, least: 64 * mib, call: 128 * kib, sync: true}
	dribbled = files{count: 1, least: 16 * mib, call: 4 * kib}
	small    = files{count: 300, least: 1000, most: 16_000, call: 128 * kib}
	crowded  = files{count: 300, least: 1000, most: 16_000, call: 128 * kib, threads: 16}
	streams  = files{count: 4, least: 64 * mib, call: 128 * kib, threads: 4}
	medium   = files{count: 100, least: 100_000, most: 10_000_000, call: 128 * kib}
	wide     = files{count: 10_000, threads: 16, flat: true}

	smallTree = tree{folder: "net", entries: 441}
)

var scenarios = []scenario{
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

	{set: toolsSet, long: true, rows: []row{
		{name: "git-clone", title: "`git clone`", unit: duration, run: smallTree.gitClone},
		{name: "git-status", title: "First `git status`", unit: duration, cold: true, run: gitStatus},
	}},
	{set: toolsSet, long: true, rows: []row{
		{name: "rsync", title: "`rsync -a`", unit: duration, run: smallTree.copying(`rsync -a "$1/tree" .`)},
	}},
	{set: toolsSet, long: true, rows: []row{
		{name: "cp", title: "`cp -a`", unit: duration, run: smallTree.copying(`cp -a "$1/tree" .`)},
		{name: "find", title: "First `find -name`", unit: duration, cold: true, run: smallTree.query(`find tree -name '*.go'`)},
		{name: "du", title: "First `du`", unit: duration, cold: true, run: smallTree.query(`du -a --inodes tree`)},
		{name: "zip", title: "First `zip -r`, onto the same mount", unit: duration, cold: true, run: smallTree.zip},
	}},
	{set: toolsSet, large: true, rows: []row{
		{name: "writers", title: "Four large writes at once", unit: throughput, run: streams.write},
		{name: "readers", title: "Four first reads at once", unit: throughput, cold: true, run: streams.read},
	}},
	{set: toolsSet, large: true, rows: []row{
		{name: "write-medium", title: "Write files of 100 KB to 10 MB", unit: throughput, run: medium.write},
		{name: "read-medium", title: "First read of them", unit: throughput, cold: true, run: medium.read},
	}},
	{set: toolsSet, long: true, rows: []row{
		{name: "create-wide", title: "Create empty files in one directory", unit: rate, run: perFile(wide, wide.write)},
		{name: "list-wide", title: "First listing of it, with stat", unit: rate, cold: true, run: wide.list},
	}},
}

// names returns all that -rows accepts.
func names() []string {
	all := slices.Clone(sets)
	for _, s := range scenarios {
		for _, r := range s.rows {
			all = append(all, r.name)
		}
	}
	return all
}
