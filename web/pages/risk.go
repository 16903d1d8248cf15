package pages

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"dfs/rpc"
)

const (
	maxRisks = 200
	// searchTime bounds the walk of the namespace. dfs fsck has no such bound.
	searchTime = 15 * time.Second
)

type riskView struct {
	Under string
	// Blocks is the whole cluster's, and Files what the user may see of it.
	Blocks   *rpc.BlockHealth
	Starting bool
	Files    []riskyFile
	Found    uint64
	Partial  bool
}

type riskyFile struct {
	Path, Problem string
	Size, Blocks  uint64
	verdict       rpc.FileHealth_Verdict
}

// Verdict words the file's verdict. A healthy file is listed only for where its replicas lie.
func (f riskyFile) Verdict() verdictView {
	if f.verdict == rpc.FileHealth_HEALTHY {
		return verdictView{"note", "note"}
	}
	return verdicts[f.verdict]
}

func (v *visit) risk() error {
	status, err := v.status()
	if err != nil {
		return err
	}
	blocks := status.Health
	view := riskView{Under: path.Clean("/" + v.r.FormValue("under")), Blocks: blocks, Starting: status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING}
	if !view.Starting && blocks.Missing+blocks.UnderReplicated+blocks.Misplaced+blocks.CorruptReplicas > 0 {
		ctx, cancel := context.WithTimeout(v.ctx, searchTime)
		defer cancel()
		_, err := v.dfs.Fsck(ctx, view.Under, false, view.add)
		if view.Partial = errors.Is(ctx.Err(), context.DeadlineExceeded); err != nil && !view.Partial {
			return err
		}
		view.keepWorst()
	}
	return v.render("risk", "Files at risk", &view)
}

func (view *riskView) add(health *rpc.FileHealth) error {
	file := riskyFile{Path: string(health.Path), Size: health.Attr.GetSize(), verdict: health.Verdict}
	for _, extent := range health.Extents {
		if extent.Problem != "" || extent.Verdict != rpc.FileHealth_HEALTHY {
			file.Blocks++
		}
		if extent.Verdict == health.Verdict {
			file.Problem = cmp.Or(file.Problem, extent.Problem)
		}
	}
	view.Found++
	if view.Files = append(view.Files, file); len(view.Files) == 2*maxRisks {
		view.keepWorst()
	}
	return nil
}

func (view *riskView) keepWorst() {
	slices.SortStableFunc(view.Files, func(a, b riskyFile) int { return cmp.Compare(b.verdict, a.verdict) })
	view.Files = view.Files[:min(len(view.Files), maxRisks)]
}

// Unlisted counts the files that were found, and do not fit.
func (view *riskView) Unlisted() uint64 { return view.Found - uint64(len(view.Files)) }
