package main

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"dfs/rpc"
)

type fsckSummary struct {
	Path       string `json:"path"`
	Verdict    string `json:"verdict"`
	Checked    uint64 `json:"checked"`
	AtRisk     uint64 `json:"at_risk"`
	Unreadable uint64 `json:"unreadable"`
}

type fsckFile struct {
	Path string `json:"path"`
	// PathBytes is there only for a path that JSON's strings cannot hold.
	PathBytes []byte      `json:"path_base64,omitempty"`
	Size      uint64      `json:"size"`
	Verdict   string      `json:"verdict"`
	Blocks    []fsckBlock `json:"blocks"`
}

type fsckBlock struct {
	Offset    uint64   `json:"offset"`
	Length    uint64   `json:"length"`
	Block     string   `json:"block"`
	Verdict   string   `json:"verdict"`
	Wanted    uint32   `json:"wanted"`
	Locations []string `json:"locations"`
	Problem   string   `json:"problem,omitempty"`
}

func describeBlock(part *rpc.ExtentHealth) fsckBlock {
	block := fsckBlock{
		Offset: part.Extent.GetOffset(), Length: part.Extent.GetLength(), Block: fmt.Sprintf("%016x", part.Extent.GetBlock()),
		Verdict: verdicts[part.Verdict], Wanted: part.Wanted, Problem: part.Problem, Locations: []string{},
	}
	for _, holder := range part.Holders {
		location := holder.Node.GetPlace().GetRack() + "/" + holder.Node.GetName()
		if holder.Shard != 0 {
			location += fmt.Sprintf("#%d", holder.Shard)
		}
		block.Locations = append(block.Locations, location)
	}
	return block
}

// fsckList prints its JSON object one file at a time, because there may be millions of files.
type fsckList struct{ begun bool }

func (l *fsckList) add(health *rpc.FileHealth) error {
	file := fsckFile{Path: string(health.Path), Size: health.Attr.GetSize(), Verdict: verdicts[health.Verdict], Blocks: []fsckBlock{}}
	if !utf8.Valid(health.Path) {
		file.PathBytes = health.Path
	}
	for _, part := range health.Extents {
		file.Blocks = append(file.Blocks, describeBlock(part))
	}
	text, err := json.Marshal(file)
	if err == nil {
		_, err = fmt.Printf("%s\n  %s", l.prefix(","), text)
	}
	return err
}

func (l *fsckList) end(summary fsckSummary) error {
	text, err := json.Marshal(summary)
	if err == nil {
		_, err = fmt.Printf("%s\n],%s\n", l.prefix(""), text[len("{"):])
	}
	return err
}

// prefix returns the start of the JSON object at its first call, and the separator after that.
func (l *fsckList) prefix(separator string) string {
	if l.begun {
		return separator
	}
	l.begun = true
	return `{"files":[`
}
