package pages_test

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"dfs/internal/require"
)

// These are steps of TestPages.

// choose uploads files of the test's folder, through one of the page's file dialogs.
func (b *browser) choose(dialog string, names ...string) {
	b.t.Helper()
	b.do(chromedp.SetUploadFiles(chromedp.ID(dialog), b.local(names...)))
}

// drop drags files of the test's folder onto the page.
func (b *browser) drop(names ...string) {
	b.t.Helper()
	data := &input.DragData{Items: []*input.DragDataItem{}, Files: b.local(names...), DragOperationsMask: 1}
	for _, kind := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		_, err := chromedp.Call(b.ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: kind, X: 300, Y: 300, Data: data})
		require.OK(b.t, err)
	}
}

func (b *browser) local(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(b.cluster.Dir, name))
	}
	return paths
}

func uploadBatches(b *browser) {
	b.cluster.Shell(`mkdir -p $M/crowded album/{empty,'<b>2030'} chosen/deep; (cd $M/crowded; touch $(seq -f 'part-%03g' 250))
		echo new | tee part-007 zebra album/cover album/'<b>2030'/june chosen/deep/er`)
	b.open("/files/crowded")
	b.choose("upload", "part-007", "zebra")
	b.sees("#uploads .failed", "A file has this name")
	b.sees("#entries .uploaded", "zebra")
	b.sees("#notice", "Uploaded 1 file.")
	b.inspect("batch")
	b.press("Skip")

	b.drop("album")
	b.sees("#entries .uploaded", "album")
	b.choose("upload-folder", "chosen")
	b.sees("#entries .uploaded", "chosen")
	b.cluster.Shell("diff -r album $M/crowded/album; diff -r chosen $M/crowded/chosen; test ! -s $M/crowded/part-007")
	b.open("/files/crowded?from=part-2x")
	b.inspect("jump")
}

func doubleClicks(b *browser) {
	b.cluster.Shell("mkdir $M/twice; cd $M/twice; touch back gone other; rm other; rm back")
	sendsOnce := func(button, notice string) {
		b.t.Helper()
		// The page stays, as it does while a slow namenode works, and counts what it would send.
		b.eval(`window.sent = 0, window.onsubmit = e => { sent += !e.defaultPrevented; e.preventDefault() }`)
		b.doubleClick(button)
		b.do(chromedp.KeyEvent(kb.Enter))
		if sent := b.eval("sent"); sent != "1" {
			b.t.Errorf("a double click on %s, and Enter, send %s requests", button, sent)
		}
		b.eval(fmt.Sprintf("window.onsubmit = null, document.querySelector(%q).form.ariaBusy = null", button))
		b.doubleClick(button)
		b.sees("#notice", notice)
	}
	b.open("/trash?under=/twice")
	sendsOnce("#deletions button", "Restored /twice/back")
	b.open("/files/twice/gone")
	b.doubleClick("[popovertarget=delete]")
	sendsOnce("#delete .destructive", "Deleted /twice/gone")
	b.press("Snapshot")
	b.do(chromedp.KeyEvent("once"))
	sendsOnce("#snapshot .primary", "Took the snapshot once")
	if left := strings.TrimSpace(b.cluster.Shell("ls $M/twice")); left != "back" {
		b.t.Errorf("the directory holds %q", left)
	}
}

func showAttributes(b *browser) {
	b.cluster.Shell(`cd $M; mkdir team; cd team; head -c 900000 /dev/zero > ledger; echo x | tee journal notes theirs; chown 65534 theirs; ln -s nowhere broken
		setfattr -n user.dfs.quota.bytes -v 1m .; setfattr -n user.dfs.quota.files -v 100 .
		setfattr -n user.dfs.overwrite -v on .; setfacl -m u:65534:rwx,m::rx .
		chattr +i ledger; chattr +a journal; echo y > notes`)
	b.open("/files/team")
	b.sees("h1", "overwrite on")
	b.neverSees(`id="delete"`)
	b.sees("#entries [data-name=ledger]", "immutable")
	b.sees("#entries [data-name=journal]", "append-only")
	b.eval("document.getElementById('acl').open = true")
	b.sees("#acl", "user:nobody:rwx")
	b.inspect("attributes")
	b.press("Usage by owner")
	b.sees("#owners", "nobody")
	b.sees("#quotas", "of 1\u00a0MiB")
	b.inspect("usage")
	b.open("/files/team/ledger")
	b.sees("h1", "immutable")
	b.neverSees(`id="delete"`)
	b.open("/files/team/broken")
	b.inspect("link")
	b.open("/trash?under=/mnt/dfs/team&replaced=1")
	b.sees("#deletions", "/team/notes")
	b.inspect("versions")
}
