package webhdfs

import (
	"cmp"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"dfs/gateway/hadoop"
	"dfs/rpc"
)

// unset stands for a number that was not given.
const unset = -1

// params is a request's query. As in HDFS, names may be in any case, and unknown names
// are ignored. A bad value is refused even if the operation does not use it.
type params struct {
	values url.Values
	op     string

	offset, length, newLength int64
	replication, blockSize    int64 // 0 means the directory's
	permission, unmasked      int64
	modified, accessed        int64 // in milliseconds
	nameQuota, spaceQuota     int64
	fileID                    int64 // see write.go

	overwrite, recursive, createParent, noRedirect, allUsers, data bool
}

func errBadValue(name, value, wanted string) error {
	return rpc.Errorf(rpc.Code_INVALID, "Invalid value for webhdfs parameter %q: %.64q is not %s", name, value, wanted)
}

func parseParams(query string) (params, error) {
	p := params{values: url.Values{}}
	for pair := range strings.SplitSeq(query, "&") { // url.ParseQuery refuses a semicolon
		name, value, _ := strings.Cut(pair, "=")
		name, badName := url.QueryUnescape(name)
		value, badValue := url.QueryUnescape(value)
		if badName != nil || badValue != nil {
			return p, rpc.Errorf(rpc.Code_INVALID, "the query has a %% that starts no escape: write it as %%25")
		}
		if name != "" {
			p.values.Add(strings.ToLower(name), value)
		}
	}
	p.op = strings.ToUpper(p.text("op"))
	return p, cmp.Or(
		p.number(&p.offset, "offset", 0, 0, math.MaxInt64),
		p.number(&p.length, "length", math.MaxInt64, 0, math.MaxInt64),
		p.number(&p.newLength, "newlength", unset, 0, math.MaxInt64),
		p.number(&p.replication, "replication", 0, 1, math.MaxInt16),
		p.number(&p.blockSize, "blocksize", 0, 1, math.MaxInt64),
		p.number(&p.modified, "modificationtime", hadoop.KeepTime, hadoop.KeepTime, hadoop.MaxTime),
		p.number(&p.accessed, "accesstime", hadoop.KeepTime, hadoop.KeepTime, hadoop.MaxTime),
		p.number(&p.nameQuota, "namespacequota", hadoop.KeepQuota, hadoop.NoQuota, hadoop.KeepQuota),
		p.number(&p.spaceQuota, "storagespacequota", hadoop.KeepQuota, hadoop.NoQuota, hadoop.KeepQuota),
		p.number(&p.fileID, "fileid", 0, 1, math.MaxInt64),
		p.parseMode(&p.permission, "permission"),
		p.parseMode(&p.unmasked, "unmaskedpermission"),
		p.flag(&p.overwrite, "overwrite", false),
		p.flag(&p.recursive, "recursive", false),
		p.flag(&p.createParent, "createparent", true),
		p.flag(&p.noRedirect, "noredirect", false),
		p.flag(&p.allUsers, "allusers", false),
		p.flag(&p.data, "data", false),
	)
}

func (p *params) text(name string) string { return p.values.Get(name) }

// name returns a parameter that holds the name of a file or a snapshot.
func (p *params) name(parameter string) string { return hadoop.UnescapeName(p.text(parameter)) }

// given returns the text of a number or a flag. Hadoop writes "null" for a missing one.
func (p *params) given(name string) (string, bool) {
	text := p.text(name)
	return text, text != "" && text != "null"
}

func (p *params) number(into *int64, name string, byDefault, least, most int64) (err error) {
	*into = byDefault
	if text, ok := p.given(name); ok {
		if *into, err = strconv.ParseInt(text, 10, 64); err != nil || *into < least || *into > most {
			return errBadValue(name, text, "a whole number from "+strconv.FormatInt(least, 10)+" to "+strconv.FormatInt(most, 10))
		}
	}
	return nil
}

func (p *params) flag(into *bool, name string, byDefault bool) error {
	*into = byDefault
	if text, ok := p.given(name); ok {
		*into = strings.EqualFold(text, "true")
		if !*into && !strings.EqualFold(text, "false") {
			return errBadValue(name, text, "true or false")
		}
	}
	return nil
}

func (p *params) parseMode(into *int64, name string) error {
	*into = unset
	if text, ok := p.given(name); ok {
		mode, err := strconv.ParseUint(text, 8, 32)
		if err != nil || mode > hadoop.ModeBits {
			return errBadValue(name, text, "an octal mode up to 1777")
		}
		*into = int64(mode)
	}
	return nil
}

func (p *params) mode(byDefault uint32) uint32 {
	if p.permission == unset {
		return byDefault
	}
	return uint32(p.permission)
}

// newMode returns the mode and the umask of a new file. Without a permission, it has the
// rights that are usual for its type, under the usual umask.
func (p *params) newMode(usual uint32) (mode, umask uint32) {
	switch {
	case p.unmasked != unset:
		masked := p.mode(uint32(p.unmasked) &^ 0o022)
		return masked | uint32(p.unmasked), uint32(p.unmasked) &^ masked
	case p.permission != unset:
		return uint32(p.permission), 0
	}
	return usual, 0o022
}

// hasCreateFlag ignores the words that it does not know, because each release of Hadoop has added some hints.
func (p *params) hasCreateFlag(flag string) bool {
	return slices.ContainsFunc(p.items("createflag"), func(word string) bool { return strings.EqualFold(strings.TrimSpace(word), flag) })
}

func (p *params) missing(name string) error {
	return rpc.Errorf(rpc.Code_INVALID, "%s needs the parameter %q", p.op, name)
}

// require refuses a request that lacks any of the parameters.
func (p *params) require(names ...string) error {
	for _, name := range names {
		if p.text(name) == "" {
			return p.missing(name)
		}
	}
	return nil
}

// items splits a value at its commas.
func (p *params) items(name string) []string {
	return strings.FieldsFunc(p.text(name), func(r rune) bool { return r == ',' })
}

// keywords returns a list of keywords, in capitals.
func (p *params) keywords(name string, known ...string) ([]string, error) {
	words := p.items(name)
	for i, word := range words {
		words[i] = strings.ToUpper(strings.TrimSpace(word))
		if !slices.Contains(known, words[i]) {
			return nil, errBadValue(name, word, "one of "+strings.Join(known, ", "))
		}
	}
	return words, nil
}

// absolute checks and cleans a path that came in a parameter.
func absolute(name, value string) (string, error) {
	if !path.IsAbs(value) {
		return "", errBadValue(name, value, "an absolute path")
	}
	return path.Clean(hadoop.UnescapeName(value)), nil
}
