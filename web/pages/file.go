package pages

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"dfs/rpc"
)

// pageBlocks is how many of a file's blocks one page draws.
const pageBlocks = 24

type fileView struct {
	subject
	Readable bool
	// Source is where the preview comes from, if there can be one.
	Source   string
	Image    bool
	Checksum string

	Verdict verdictView
	Blocks  []blockView
	// First counts the blocks before this page. Next is the First of the next page, or 0.
	First, Next int
}

// Previous returns the First of the previous page.
func (view fileView) Previous() int { return max(0, view.First-pageBlocks) }

type verdictView struct{ Tone, Label string }

var verdicts = map[rpc.FileHealth_Verdict]verdictView{
	rpc.FileHealth_HEALTHY:    {"ok", "healthy"},
	rpc.FileHealth_AT_RISK:    {"warning", "at risk"},
	rpc.FileHealth_UNREADABLE: {"danger", "unreadable"},
}

// blockView is one extent of a file, and the racks that hold it.
type blockView struct {
	*rpc.ExtentHealth
	Number       int
	Tone         string
	Start, Width float64 // within the file, in percent
	Racks        []rackHolding
}

type rackHolding struct {
	Name    string
	Holders []*rpc.Holder
}

func (r *request) file(s subject) error {
	view := fileView{subject: s, Image: imageTypes[strings.ToLower(path.Ext(r.path))] != ""}
	if s.Kind != "file" {
		return r.render("file", s.Name, view)
	}
	first, _ := strconv.Atoi(r.http.FormValue("block"))
	view.First = max(first, 0)
	if err := r.findBlocks(&view); err != nil {
		return err
	}
	_, layout, err := r.locate()
	view.Readable = err == nil
	if view.Readable {
		if crc, err := r.dfs.Checksum(r.ctx, r.path); err == nil {
			view.Checksum = fmt.Sprintf("%08x", crc)
		}
		if s.Size > 0 && view.Verdict != verdicts[rpc.FileHealth_UNREADABLE] && (!view.Image || s.Size <= maxImage) {
			view.Source, _ = r.downloadURL(layout) // after an error, the page has no preview
		}
	}
	return r.render("file", s.Name, view)
}

// findBlocks reads no more of the namenode's report than the page needs.
func (r *request) findBlocks(view *fileView) error {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	stream, err := r.dfs.Admin().Fsck(ctx, &rpc.FsckRequest{Path: []byte(r.path), All: true})
	for seen := 0; err == nil; {
		var part *rpc.FileHealth
		part, err = stream.Recv()
		if err != nil || string(part.Path) != r.path {
			break
		}
		view.Verdict = verdicts[part.Verdict]
		for _, extent := range part.Extents {
			if len(view.Blocks) == pageBlocks {
				view.Next = seen
				return nil
			}
			seen++
			if seen > view.First {
				view.Blocks = append(view.Blocks, describeBlock(seen, extent, view.Size))
			}
		}
	}
	return err
}

func describeBlock(number int, health *rpc.ExtentHealth, fileSize uint64) blockView {
	block := blockView{
		ExtentHealth: health, Number: number, Tone: verdicts[health.Verdict].Tone,
		Start: share(health.Extent.GetOffset(), fileSize), Width: share(health.Extent.GetLength(), fileSize),
	}
	rackOf := func(holder *rpc.Holder) string { return holder.Node.GetPlace().GetRack() }
	slices.SortFunc(health.Holders, func(a, b *rpc.Holder) int {
		return cmp.Or(compareNames(rackOf(a), rackOf(b)), compareNames(a.Node.GetName(), b.Node.GetName()))
	})
	for _, holder := range health.Holders {
		if len(block.Racks) == 0 || block.Racks[len(block.Racks)-1].Name != rackOf(holder) {
			block.Racks = append(block.Racks, rackHolding{Name: rackOf(holder)})
		}
		rack := &block.Racks[len(block.Racks)-1]
		rack.Holders = append(rack.Holders, holder)
	}
	return block
}
