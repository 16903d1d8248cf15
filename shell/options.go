package shell

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"dfs/internal/settings"
)

// unlimited is the most arguments of a command that has no limit.
const unlimited = math.MaxInt

// flags holds each flag that was given, without its dash, and its value if it takes one.
type flags map[string]string

func (f flags) has(name string) bool {
	_, given := f[name]
	return given
}

// defaults is what -D says of new files.
type defaults struct {
	umask       uint32
	replication uint32 // 0 inherits
	blockSize   uint64 // 0 inherits
}

// newMode is the mode that a file is made with. In the cluster, a default ACL takes the place of the umask.
type newMode struct{ bits, umask uint32 }

func (m newMode) masked() uint32 { return m.bits &^ m.umask }

func (d defaults) fileMode() newMode { return newMode{0o666, d.umask} }
func (d defaults) dirMode() newMode  { return newMode{0o777, d.umask} }

// parse reads the generic options, the command, and its flags.
func (c *invocation) parse(args []string) error {
	c.name, c.defaults.umask = "fs", 0o022
	args, err := c.parseGeneric(args)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		return usageErrorf("no command is given")
	}
	c.name, args = args[0], args[1:]
	current := c.name
	if newer, ok := deprecated[c.name]; ok {
		c.printError("DEPRECATED: Please use '" + newer + "' instead.")
		words := strings.Fields(newer)
		current, args = "-"+strings.TrimPrefix(words[0], "-"), append(words[1:], args...)
	}
	var known bool
	if c.command, known = commands()[current]; !known {
		return usageErrorf("Unknown command")
	}
	if c.flags, c.args, err = parseFlags(c.command, args); err != nil {
		return err
	}
	return checkCount(c.args, c.command.least, c.command.most)
}

func checkCount(args []string, least, most int) error {
	switch {
	case len(args) < least:
		return usageErrorf("Not enough arguments: expected %d but got %d", least, len(args))
	case len(args) > most:
		return usageErrorf("Too many arguments: expected %d but got %d", most, len(args))
	}
	return nil
}

// parseGeneric takes the options that come before the command.
func (c *invocation) parseGeneric(args []string) (rest []string, err error) {
	for len(args) > 0 && err == nil {
		var value string
		option := args[0]
		switch {
		case option == "-D" || option == "--cluster" || option == "-fs":
			if len(args) == 1 {
				return nil, usageErrorf("%s needs a value", option)
			}
			value, args = args[1], args[2:]
		case strings.HasPrefix(option, "-D"):
			option, value, args = "-D", option[len("-D"):], args[1:]
		case strings.HasPrefix(option, "--cluster="):
			option, value, args = "--cluster", option[len("--cluster="):], args[1:]
		default:
			return args, nil
		}
		switch option {
		case "-D":
			err = c.define(value)
		case "-fs":
			_, err = c.parseLocation(value, onCluster)
		default:
			c.ClusterFile = value
		}
	}
	return args, err
}

// define applies the KEY=VALUE of a -D.
func (c *invocation) define(pair string) error {
	key, value, _ := strings.Cut(pair, "=")
	switch key {
	case "dfs.replication":
		count, err := settings.Replication.Parse(value)
		c.defaults.replication = uint32(count)
		return badSetting(err)
	case "dfs.blocksize", "dfs.block.size":
		size, err := settings.BlockSize.Parse(value)
		c.defaults.blockSize = uint64(size)
		return badSetting(err)
	case "fs.permissions.umask-mode":
		mask, err := strconv.ParseUint(value, 8, 9)
		c.defaults.umask = uint32(mask)
		if err != nil {
			return usageErrorf("%s must be octal, such as 022", key)
		}
	default:
		if pair != "dfs.checksum.combine.mode=COMPOSITE_CRC" {
			c.printError("-D " + key + " has no effect on dfs")
		}
	}
	return nil
}

func badSetting(err error) error {
	if err != nil {
		return usageErrorf("%v", err)
	}
	return nil
}

// parseFlags takes the flags that a command knows. Flags cannot be joined, as in -dR.
func parseFlags(command command, args []string) (given flags, rest []string, err error) {
	given, known := flags{}, strings.Fields(command.flags)
	for ; len(args) > 0; args = args[1:] {
		name, dashed := strings.CutPrefix(args[0], "-")
		switch {
		case name == "-" && dashed:
			return given, append(rest, args[1:]...), nil
		case !dashed || name == "":
			if !command.flagsAnywhere {
				return given, append(rest, args...), nil
			}
			rest = append(rest, args[0])
		case slices.Contains(known, name) && !strings.ContainsAny(name, "=?*"):
			given[name] = ""
		case slices.Contains(known, name+"="):
			args = args[1:]
			if len(args) == 0 {
				return nil, nil, usageErrorf("option -%s requires 1 argument.", name)
			}
			given[name] = args[0]
		case slices.Contains(known, name+"?"):
			given[name] = ""
			if len(args) > command.least+1 && !strings.HasPrefix(args[1], "-") {
				args = args[1:]
				given[name] = args[0]
			}
		case slices.Contains(known, name[:1]+"*"):
			given[name[:1]] = name[1:]
		case command.dashedArguments:
			rest = append(rest, args[0])
		default:
			return nil, nil, usageErrorf("Illegal option -%s", name)
		}
	}
	return given, rest, nil
}

// number reads a whole number that fits in the given number of bits.
func number(text string, bits int) (int64, error) {
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return 0, usageErrorf("For input string: %q", text)
	}
	return n, nil
}

// shift takes the first argument.
func (c *invocation) shift() (first string) {
	first, c.args = c.args[0], c.args[1:]
	return first
}

// pop takes the last argument.
func (c *invocation) pop() (last string) {
	last, c.args = c.args[len(c.args)-1], c.args[:len(c.args)-1]
	return last
}

// argsOrHome returns the arguments, or the home directory if there are none.
func (c *invocation) argsOrHome() []string {
	if len(c.args) == 0 {
		return []string{"."}
	}
	return c.args
}
