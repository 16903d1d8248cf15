package pages

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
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
	// Blocks covers the whole cluster. Files lists only the files that the user may see.
	Blocks   *rpc.BlockHealth
	Starting bool
	Missing  bool // Under does not exist
	Files    []riskyFile
	Found    uint64
	Partial  bool
}

type riskyFile struct {
	Path, Problem string
	Size, Blocks  uint64
	verdict       rpc.FileHealth_Verdict
}

// Verdict returns the file's label. A healthy file is listed only if its replicas are badly placed.
func (f riskyFile) Verdict() verdictView {
	if f.verdict == rpc.FileHealth_HEALTHY {
		return verdictView{"note", "note"}
	}
	return verdicts[f.verdict]
}

func (r *request) risk() error {
	status, err := r.status()
	if err != nil {
		return err
	}
	blocks := status.Health
	view := riskView{Under: path.Clean("/" + r.http.FormValue("under")), Blocks: blocks, Starting: status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING}
	switch _, err := r.dfs.Stat(r.ctx, view.Under); {
	case errors.Is(err, fs.ErrNotExist):
		view.Missing = true
	case err != nil:
		return err
	}
	if !view.Missing && !view.Starting && blocks.Missing+blocks.UnderReplicated+blocks.Misplaced+blocks.CorruptReplicas > 0 {
		ctx, cancel := context.WithTimeout(r.ctx, searchTime)
		defer cancel()
		_, err := r.dfs.Fsck(ctx, view.Under, false, view.add)
		view.Partial = errors.Is(ctx.Err(), context.DeadlineExceeded)
		if err != nil && !view.Partial {
			return err
		}
		view.keepWorst()
	}
	return r.render("risk", "Files at risk", &view)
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
	view.Files = append(view.Files, file)
	if len(view.Files) == 2*maxRisks {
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
