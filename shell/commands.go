package shell

import (
	"maps"
	"slices"
	"strings"
)

// command is a line of the table below.
type command struct {
	usage, help string
	// flags lists the names of the flags. After a name, = means that a value must follow,
	// ? that a value may follow, and * that letters may be joined to the name.
	flags           string
	least, most     int  // how many arguments it takes
	flagsAnywhere   bool // flags may also follow an argument
	dashedArguments bool // an argument may start with a dash
	offline         bool // it needs no cluster
	run             func(*invocation) error
}

var deprecated = map[string]string{"-lsr": "ls -R", "-dus": "du -s", "-rmr": "-rm -r"}

const (
	threadsUsage = "[-t <thread count>] [-q <thread pool queue size>]"
	copyHelp     = "\n-f replaces files, and -p keeps times, owner and mode. -t sets how many files are copied at once."
)

func commands() map[string]command {
	put := command{usage: "[-f] [-p] [-l] [-d] " + threadsUsage + " <localsrc> ... <dst>",
		flags: "f p l d t= q=", least: 1, most: unlimited, run: (*invocation).put,
		help: "Copy local files and trees into the cluster. The source - is standard input. -l makes one replica." + copyHelp}
	get := command{usage: "[-f] [-p] [-crc] [-ignoreCrc] " + threadsUsage + " <src> ... <localdst>",
		flags: "f p crc ignoreCrc t= q=", least: 1, most: unlimited, run: (*invocation).get,
		help: "Copy files and trees to the local disk." + copyHelp}
	return map[string]command{
		"-appendToFile": {usage: "[-n] <localsrc> ... <dst>", flags: "n", most: unlimited, run: (*invocation).appendToFile,
			help: "Add local files, or standard input for -, to the end of a file, which is made if it is missing."},
		"-cat": {usage: "[-ignoreCrc] <src> ...", flags: "ignoreCrc", least: 1, most: unlimited, run: (*invocation).cat,
			help: "Print files."},
		"-chattr": {usage: "[-R] {+|-}{a|i} <path> ...", flags: "R", least: 2, most: unlimited, dashedArguments: true, run: (*invocation).chattr,
			help: "Make files and directories append-only (+a) or immutable (+i), or with - lift that. It needs root or an admin. -R does whole trees."},
		"-checksum": {usage: "[-v] <src> ...", flags: "v", least: 1, most: unlimited, run: (*invocation).checksum,
			help: "Print the COMPOSITE-CRC32C of files, without reading them. -v adds the block size."},
		"-chgrp": {usage: "[-R] GROUP PATH...", flags: "R", least: 2, most: unlimited, run: (*invocation).chgrp,
			help: "Set the group, by name or number. -R does whole trees."},
		"-chmod": {usage: "[-R] <MODE[,MODE]... | OCTALMODE> PATH...", flags: "R", least: 2, most: unlimited, dashedArguments: true, run: (*invocation).chmod,
			help: "Set permissions, such as 1777 or u+rwX,go-w. -R does whole trees."},
		"-chown": {usage: "[-R] [OWNER][:[GROUP]] PATH...", flags: "R", least: 2, most: unlimited, run: (*invocation).chown,
			help: "Set the owner and the group, by name or number. -R does whole trees."},
		"-concat": {usage: concatUsage, most: unlimited, run: (*invocation).concat,
			help: "Move the contents of the sources to the end of the target without copying them, and remove the sources."},
		"-copyFromLocal": put,
		"-copyToLocal":   get,
		"-count": {usage: "[-q] [-h] [-v] [-t [<storage type>]] [-u] [-x] [-e] <path> ...", flags: "q h v t? u x e s", least: 1, most: unlimited, run: (*invocation).count,
			help: "Count the directories, files and bytes of trees.\n-q adds quotas and what is left of them, and -u shows only those. -e adds the coding, -v a header; -h rounds."},
		"-cp": {usage: "[-f] [-p | -p[topax]] [-d] " + threadsUsage + " <src> ... <dst>", flags: "f p* d t= q=", least: 2, most: unlimited, run: (*invocation).cp,
			help: "Copy files and trees. Either side may be a file: URI." + copyHelp + "\nLetters after -p choose among times, owner, permissions, ACLs and xattrs."},
		"-createSnapshot": {usage: "<snapshotDir> [<snapshotName>]", most: unlimited, run: (*invocation).createSnapshot,
			help: "Keep a tree as it is now, under <snapshotDir>/.snapshot. The name defaults to the time."},
		"-deleteSnapshot": {usage: "<snapshotDir> <snapshotName>", most: unlimited, run: (*invocation).deleteSnapshot,
			help: "Delete a snapshot for good."},
		"-df": {usage: "[-h] [<path> ...]", flags: "h", most: unlimited, run: (*invocation).df,
			help: "Show the room for files at the default replication, or a path's quota. -h rounds."},
		"-du": {usage: "[-s] [-h] [-v] [-x] <path> ...", flags: "s h v x", most: unlimited, run: (*invocation).du,
			help: "Show the size of each entry, without and with its replicas. -s shows the paths themselves, -v a header; -h rounds."},
		"-expunge": {usage: "[-immediate] [-fs <path>]", flags: "immediate fs=", run: (*invocation).expunge,
			help: "With -immediate, empty your trash. Without it, do nothing: what is older than trash_retention goes by itself."},
		"-find": {usage: "<path> ... <expression> ...", flags: "L H", least: 1, most: unlimited, dashedArguments: true, run: (*invocation).find,
			help: "Walk trees. The expression is made of -name GLOB, -iname GLOB, -print and -print0, which -a may join.\n-H follows the symbolic links that are named, and -L all."},
		"-get": get,
		"-getfacl": {usage: "[-R] <path> ...", flags: "R", least: 1, most: unlimited, run: (*invocation).getfacl,
			help: "Print the access ACL of files, and the default ACL of directories. -R does whole trees."},
		"-getfattr": {usage: "[-R] {-n name | -d} [-e en] <path>", flags: "R d n= e=", most: unlimited, flagsAnywhere: true, run: (*invocation).getfattr,
			help: "Print one extended attribute, or with -d all. -e is text, hex or base64. -R does a whole tree."},
		"-getmerge": {usage: "[-nl] [-skip-empty-file] <src> <localdst>", flags: "nl skip-empty-file", least: 2, most: unlimited, run: (*invocation).getmerge,
			help: "Join files, or a directory's files, into one local file.\n-nl puts a newline after each, or with -skip-empty-file after each that is not empty."},
		"-head": {usage: "<file>", least: 1, most: 1, run: (*invocation).head,
			help: "Print the first kilobyte of a file."},
		"-help": {usage: "[cmd ...]", most: unlimited, dashedArguments: true, offline: true, run: (*invocation).help,
			help: "Describe commands."},
		"-ls": {usage: "[-C] [-d] [-h] [-q] [-R] [-t] [-S] [-r] [-u] [-e] [<path> ...]", flags: "C d h q R t S r u e", most: unlimited, run: (*invocation).ls,
			help: "List files and directories. -R lists whole trees, and -d a directory itself.\n-t sorts by time, -S by size, and -r reverses. -u uses access times.\n-C prints paths only, -e adds the coding, -h rounds sizes, and -q shows ? for unprintable characters."},
		"-lsattr": {usage: "[-R] <path> ...", flags: "R", least: 1, most: unlimited, run: (*invocation).lsattr,
			help: "Show which files and directories are immutable (i) or append-only (a). -R does whole trees."},
		"-mkdir": {usage: "[-p] <path> ...", flags: "p", least: 1, most: unlimited, run: (*invocation).mkdir,
			help: "Make directories. -p makes missing parents, and accepts a directory that exists."},
		"-moveFromLocal": {usage: "[-f] [-p] [-l] [-d] <localsrc> ... <dst>", flags: "f p l d", least: 1, most: unlimited, run: (*invocation).moveFromLocal,
			help: "As -put, and remove each local file once its copy is safe."},
		"-mv": {usage: "<src> ... <dst>", least: 2, most: unlimited, run: (*invocation).mv,
			help: "Rename, or move into a directory. It replaces nothing."},
		"-put": put,
		"-renameSnapshot": {usage: "<snapshotDir> <oldName> <newName>", most: unlimited, run: (*invocation).renameSnapshot,
			help: "Give a snapshot another name."},
		"-rm": {usage: "[-f] [-r|-R] [-skipTrash] [-safely] <src> ...", flags: "f r R skipTrash safely", least: 1, most: unlimited, run: (*invocation).rm,
			help: "Move files, or with -r trees, to the trash. -f accepts a path that is missing.\n-skipTrash deletes for good; -safely asks before that happens to more than 100 files."},
		"-rmdir": {usage: "[--ignore-fail-on-non-empty] <dir> ...", flags: "-ignore-fail-on-non-empty", least: 1, most: unlimited, run: (*invocation).rmdir,
			help: "Remove empty directories."},
		"-setfacl": {usage: "[-R] [{-b|-k} {-m|-x <acl_spec>} <path>]|[--set <acl_spec> <path>]", flags: "R b k m x -set", least: 1, most: unlimited, run: (*invocation).setfacl,
			help: "Change ACLs. -m adds or changes entries such as user:bob:rw-,default:group:staff:r-x, -x removes entries such as user:bob,\nand --set replaces them all. -k removes the default ACL, and -b both ACLs. -R does whole trees."},
		"-setfattr": {usage: "{-n name [-v value] | -x name} <path>", flags: "n= v= x=", most: unlimited, flagsAnywhere: true, run: (*invocation).setfattr,
			help: "Set an extended attribute, or with -x remove it. A value is text, \"text\", 0xHEX or 0sBASE64."},
		"-setrep": {usage: "[-R] [-w] <rep> <path> ...", flags: "R w", least: 2, most: unlimited, run: (*invocation).setrep,
			help: "Set the replication of files, and of all the files in trees. -w waits until it is reached."},
		"-stat": {usage: "[format] <path> ...", flags: "R", least: 1, most: unlimited, run: (*invocation).stat,
			help: "Print facts of files: %n name, %F type, %b size, %o block size, %r replication, %u owner, %g group,\n%a and %A mode, %y and %x modification and access time in UTC, %Y and %X the same in milliseconds."},
		"-tail": {usage: "[-f] [-s <sleep interval>] <file>", flags: "f s?", least: 1, most: 1, run: (*invocation).tail,
			help: "Print the last kilobyte of a file. -f goes on printing what is added, and looks every -s milliseconds."},
		"-test": {usage: "-[defswrz] <path>", flags: "d e f s w r z", least: 1, most: 1, run: (*invocation).test,
			help: "Exit with 0 if the path exists (-e), is a directory (-d) or a file (-f), is empty (-z) or not (-s),\nor may be read (-r) or written (-w)."},
		"-text": {usage: "[-ignoreCrc] <src> ...", flags: "ignoreCrc", least: 1, most: unlimited, run: (*invocation).text,
			help: "Print files, decoding gzip, bzip2, zstd and deflate."},
		"-touch": {usage: "[-a] [-m] [-t TIMESTAMP (yyyyMMdd:HHmmss) ] [-c] <path> ...", flags: "a m t= c", least: 1, most: unlimited, flagsAnywhere: true, run: (*invocation).touch,
			help: "Set the access (-a) and modification (-m) times to now or to -t. A missing file is made, unless -c is given."},
		"-touchz": {usage: "<path> ...", least: 1, most: unlimited, run: (*invocation).touchz,
			help: "Make empty files. It fails on a file that is not empty."},
		"-truncate": {usage: "[-w] <length> <path> ...", flags: "w", least: 2, most: unlimited, run: (*invocation).truncate,
			help: "Cut files to a length, at once."},
		"-usage": {usage: "[cmd ...]", most: unlimited, dashedArguments: true, offline: true, run: (*invocation).usage,
			help: "Show how commands are typed."},
	}
}

const usagePrefix = "Usage: dfs fs [generic options]"

// Summary returns how every command is typed, a line for each.
func Summary() []string {
	all, lines := commands(), []string{usagePrefix}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		lines = append(lines, "  ["+name+" "+all[name].usage+"]")
	}
	return append(lines, "", "Generic options:",
		"  --cluster FILE  the cluster's client file",
		"  -D KEY=VALUE    for new files: dfs.replication, dfs.blocksize or fs.permissions.umask-mode")
}

// explain returns the lines to print for a usage error.
func (c *invocation) explain(mistake usageError) []string {
	lines := []string{c.name + ": " + string(mistake)}
	if c.command.run != nil {
		return append(lines, usagePrefix+" "+c.name+" "+c.command.usage)
	}
	if _, known := commands()["-"+c.name]; known {
		lines = append(lines, "Did you mean -"+c.name+"?  This command begins with a dash.")
	}
	return append(lines, Summary()...)
}

func (c *invocation) usage() error {
	return c.describeCommands(c.args, func(name string, command command) {
		c.printLine("%s %s %s", usagePrefix, name, command.usage)
	})
}

func (c *invocation) help() error {
	describe := func(name string, command command) {
		c.printLine("%s %s :", name, command.usage)
		for line := range strings.SplitSeq(command.help, "\n") {
			c.printLine("  %s", line)
		}
	}
	if err := c.describeCommands(c.args, describe); err != nil || len(c.args) > 0 {
		return err
	}
	c.printLine("")
	return c.describeCommands(slices.Sorted(maps.Keys(commands())), describe)
}

// describeCommands describes the named commands, or sums up all if none is named.
func (c *invocation) describeCommands(names []string, describe func(name string, command command)) error {
	if len(names) == 0 {
		for _, line := range Summary() {
			c.printLine("%s", line)
		}
	}
	all := commands()
	for _, typed := range names {
		name := "-" + strings.TrimPrefix(typed, "-")
		command, known := all[name]
		if !known {
			return usageErrorf("`%s': Unknown command", typed)
		}
		describe(name, command)
	}
	return nil
}
