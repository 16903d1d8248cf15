// Package config reads and writes the two files that people edit, the client
// file and a node's own, and locks the folders that processes run from.
//
// Both files are TOML and carry a version. An unknown key or a bad value is
// refused by name and line, and a newer version is refused whole. A relative path
// in a file starts from the folder that holds the file, so folders can be moved.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"dfs/internal/disk"
	"dfs/internal/typed"
)

// Version is the format of both files. A file that names none has version 1.
const Version = 1

const maxFileSize = 1 << 20

// document is a pointer to the struct that holds a file's contents.
type document interface{ check() *badValue }

// badValue names a key whose value cannot be used.
type badValue struct {
	key   string // after its table's name and a dot, if it is in one
	table int    // which table of that name, from 1
	why   error
}

func (b *badValue) Error() string { return fmt.Sprintf("%s: %v", b.key, b.why) }

func load(path string, into document) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := typed.Read(file, maxFileSize+1)
	if err != nil {
		return err
	}
	if len(data) > maxFileSize {
		return fmt.Errorf("%s is too large to be a file of settings", path)
	}
	return decode(path, data, into)
}

func decode(path string, data []byte, into document) error {
	// The version comes first, as a newer file may well have keys that are unknown here.
	var header struct{ Version int64 }
	if toml.Unmarshal(data, &header) == nil && header.Version > Version {
		return fmt.Errorf("%s has format %d, and this dfs reads up to %d: upgrade dfs", path, header.Version, Version)
	}
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(into)
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		if _, unknown := errors.AsType[*toml.StrictMissingError](err); unknown {
			return fmt.Errorf("%s:%d: unknown key %q: correct or remove it", path, line, strings.Join(at.Key(), "."))
		}
		return fmt.Errorf("%s:%d: %s", path, line, explain(at, data, into))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if bad := into.check(); bad != nil {
		if line := bad.line(data); line > 0 {
			return fmt.Errorf("%s:%d: %w", path, line, bad)
		}
		return fmt.Errorf("%s: %w", path, bad)
	}
	return nil
}

// explain rewrites an error from decoding data, so that it names no Go types.
func explain(err *toml.DecodeError, data []byte, into document) string {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	line, column := err.Position()
	if lines := bytes.Split(data, []byte("\n")); line <= len(lines) && column <= len(lines[line-1]) {
		if character, _ := utf8.DecodeRune(lines[line-1][max(column-1, 0):]); character >= utf8.RuneSelf {
			return fmt.Sprintf("%#U may have come from a web page or a word processor: type plain spaces and quotes", character)
		}
	}
	if len(err.Key()) == 0 {
		return message
	}
	if toml.Unmarshal(data, new(map[string]any)) == nil { // the syntax is right, so the value does not fit its field
		message = cmp.Or(expectedValue(reflect.TypeOf(into), err.Key()), message)
	}
	return strings.Join(err.Key(), ".") + ": " + message
}

// expectedValue says what kind of value a key needs. It returns "" for a Size, whose own errors say that.
func expectedValue(in reflect.Type, key toml.Key) string {
	for _, name := range key {
		if in.Kind() == reflect.Pointer || in.Kind() == reflect.Slice {
			in = in.Elem()
		}
		if in.Kind() != reflect.Struct {
			break
		}
		for field := range in.Fields() {
			if tag, _, _ := strings.Cut(field.Tag.Get("toml"), ","); strings.EqualFold(tag, name) {
				in = field.Type
			}
		}
	}
	switch {
	case in.Kind() == reflect.String:
		return `it must be text, "in quotes"`
	case in.Kind() == reflect.Uint || in.Kind() == reflect.Uint32:
		return "it must be a whole number, without quotes or a minus sign"
	case in.Kind() != reflect.Slice:
		return ""
	case in.Elem().Kind() == reflect.String:
		return `it must be a list, such as ["one", "two"]`
	}
	return "it must be a table that starts with [[" + strings.Join(key, ".") + "]]"
}

// line returns where the key is set, or 0.
func (b *badValue) line(data []byte) int {
	var parser unstable.Parser
	parser.Reset(data)
	prefix, tables := "", 0
	for parser.NextExpression() {
		expression := parser.Expression()
		keys := expression.Key()
		keys.Next()
		name := string(keys.Node().Data)
		if expression.Kind != unstable.KeyValue {
			prefix = name + "."
			tables++
		} else if tables == b.table && strings.EqualFold(prefix+name, b.key) {
			return parser.Shape(keys.Node().Raw).Start.Line
		}
	}
	return 0
}

// save durably replaces a file.
func save(path, heading string, mode os.FileMode, from document) error {
	if bad := from.check(); bad != nil {
		return fmt.Errorf("%s: %w", path, bad)
	}
	data, err := toml.Marshal(from)
	if err != nil {
		return err
	}
	return disk.Replace(disk.OS, path, func(w io.Writer) error {
		if _, err := fmt.Fprintf(w, "# %s\n%s", heading, data); err != nil {
			return err
		}
		return os.Chmod(path+disk.TemporarySuffix, mode)
	})
}

// within resolves a path that a file in dir names. An empty one stays empty.
func within(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
