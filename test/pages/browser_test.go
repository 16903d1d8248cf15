// Package pages_test uses the web pages of a real cluster through headless Chromium,
// and its metrics through promtool. With -screenshots DIR it saves a picture of each
// page that it inspects: light and dark, on a desktop and on a phone.
package pages_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"dfs/test/cluster"
	"dfs/test/hosts"
)

func TestMain(m *testing.M) { hosts.Main(m) }

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the pages in")

// browser is one tab. Its methods fail the test when they fail.
type browser struct {
	t       *testing.T
	ctx     context.Context
	cluster *cluster.Cluster
	site    string
}

func newBrowser(t *testing.T, c *cluster.Cluster, more ...chromedp.ExecAllocatorOption) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal("this test needs chromium: run make test")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WindowSize(1280, 800),
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(cluster.Patience), chromedp.UserDataDir(filepath.Join(c.Dir, "chromium")),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 10.*"), chromedp.Flag("no-proxy-server", true))
	options = append(options, more...)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopProcess := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watcher sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopProcess()
		watcher.Wait()
	})
	console := chromedp.Console(ctx)
	watcher.Go(func() {
		for message, err := range console {
			if err == nil && (message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the browser says: %s", message.Text)
			}
		}
	})
	return &browser{t: t, ctx: ctx, cluster: c, site: c.Status().HTTP}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, cluster.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string]("String("+expression+")"))
}

// until waits for a condition in the page, through any navigation.
func (b *browser) until(condition string) {
	b.t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(b.ctx, cluster.Patience)
		met, _ := chromedp.Run(ctx, chromedp.Evaluate[bool]("document.readyState == 'complete' && Boolean("+condition+")"))
		if cancel(); met {
			return
		}
		if time.Since(start) > cluster.Patience {
			b.t.Fatalf("gave up waiting for %s at %s:\n%s", condition, b.eval("location"), b.eval("document.body.innerText"))
		}
	}
}

// sees waits until an element holds some text.
func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.innerText.includes(%q))", selector, text))
}

func (b *browser) neverSees(text string) {
	b.t.Helper()
	if page := b.eval("document.documentElement.outerHTML"); strings.Contains(page, text) {
		b.t.Errorf("%s shows %q", b.eval("location"), text)
	}
}

func (b *browser) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.site + address))
}

// follow opens a link that leads elsewhere by itself, as one that logs in does.
func (b *browser) follow(link string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"))
	b.paste(link)
}

// paste goes to a link as from the address bar, without waiting for a load that will be cut short.
func (b *browser) paste(link string) {
	b.t.Helper()
	b.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, page.Navigate, page.NavigateParams{URL: link})
		return err
	}))
}

// press tabs to the link or button that has a text, and presses Enter. So all that
// the tests do can be done from the keyboard.
func (b *browser) press(text string) {
	b.t.Helper()
	const mostStops = 150
	arrived := fmt.Sprintf("document.activeElement.matches('a:focus-visible, button:focus-visible') && "+
		"(document.activeElement.ariaLabel ?? document.activeElement.innerText).trim() == %q", text)
	for range mostStops {
		if b.do(chromedp.KeyEvent(kb.Tab)); b.eval(arrived) == "true" {
			b.do(chromedp.KeyEvent(kb.Enter))
			return
		}
	}
	b.t.Fatalf("the Tab key does not reach %q at %s", text, b.eval("location"))
}

// enter types over what the focused field holds, and presses Enter.
func (b *browser) enter(text string) {
	b.t.Helper()
	b.until("document.activeElement.matches('input')")
	b.eval("document.activeElement.select()")
	b.do(chromedp.KeyEvent(text + kb.Enter))
}

// doubleClick clicks twice on an element, with the mouse.
func (b *browser) doubleClick(selector string) {
	b.t.Helper()
	box := run(b, chromedp.Evaluate[[]float64](fmt.Sprintf("(r => [r.x + r.width/2, r.y + r.height/2])(document.querySelector(%q).getBoundingClientRect())", selector)))
	for click := 1; click <= 2; click++ {
		b.do(chromedp.MouseClickXY(box[0], box[1], chromedp.ClickCount(click)))
	}
}

// brokenWords lists the words of labels and figures that lie on two lines, or are cut off.
const brokenWords = `[...document.querySelectorAll('header nav a, .state, .gauge span, .job > .muted, button, .button, th, dt')].flatMap(e =>
	[...e.childNodes].filter(text => text.nodeType == Node.TEXT_NODE).flatMap(text => [...text.data.matchAll(/[\w%<\u00a0]+/g)].filter(word => {
		const range = new Range();
		range.setStart(text, word.index);
		range.setEnd(text, word.index + word[0].length);
		const parts = range.getClientRects(), limit = e.closest('nav, .card, body').getBoundingClientRect().right;
		return parts.length > 1 || parts[0]?.right > limit + 1 && !e.closest('.unseen, [popover]');
	})))`

func (b *browser) checkLayout(name string, width int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 640))
	const tooWide = "[document.documentElement, ...document.querySelectorAll('.card')].some(e => e.scrollWidth > e.clientWidth + 1)"
	if b.eval(tooWide) == "true" {
		b.t.Errorf("the page %s is wider than %d pixels", name, width)
	}
	if words := b.eval(brokenWords); words != "" {
		b.t.Errorf("at %d pixels, the page %s breaks or cuts: %s", width, name, words)
	}
}

// inspect checks that the page fits a phone, a tablet and a desktop, and takes its pictures.
func (b *browser) inspect(name string) {
	b.t.Helper()
	b.checkLayout(name, 360)
	b.photograph(name+"-phone", 360)
	b.checkLayout(name, 1024)
	b.checkLayout(name, 1280)
	b.photograph(name+"-desktop", 1280)
}

func (b *browser) photograph(name string, width int64) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	// The top of a long page will do.
	b.do(chromedp.EmulateViewport(width, run(b, chromedp.Evaluate[int64]("Math.min(document.documentElement.scrollHeight, 3600)"))))
	for _, scheme := range []string{"dark", "light"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
			b.t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), run(b, chromedp.CaptureScreenshot()), 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
