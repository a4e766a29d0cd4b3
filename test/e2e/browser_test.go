package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
)

// browser is one tab of a headless Chromium.
type browser struct {
	w   *world
	tab context.Context
}

func (w *world) openBrowser(url string, width int64) *browser {
	if _, err := exec.LookPath("chromium"); err != nil {
		w.Skip("left out: put chromium on PATH to run this test")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.WSURLReadTimeout(2*time.Minute))
	process, stopProcess := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(process)
	w.Cleanup(func() {
		closeTab()
		stopProcess()
	})
	b := &browser{w: w, tab: tab}
	b.resize(width)
	b.open(url)
	return b
}

func (b *browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.w.Helper()
	b.w.must(chromedp.Do(b.tab, actions...))
}

func (b *browser) open(url string)    { b.run(chromedp.Navigate(url)) }
func (b *browser) resize(width int64) { b.run(chromedp.EmulateViewport(width, 900)) }

// follow clicks on something, and waits for the page that it leads to.
func (b *browser) follow(selector string) {
	b.w.Helper()
	_, err := chromedp.RunResponse(b.tab, chromedp.Click(chromedp.CSS(selector)))
	b.w.must(err)
}

// evaluate returns the value of a JavaScript expression, as text.
func (b *browser) evaluate(expression string) string {
	b.w.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	b.w.must(err)
	return value
}

func (b *browser) text() string { return b.evaluate("document.body.innerText") }

func (b *browser) awaitText(want string) {
	b.w.Helper()
	b.w.eventually("the page to say "+want, func() bool { return strings.Contains(b.text(), want) })
}

// photograph saves a screenshot, if GITSYNC_TEST_SCREENSHOTS names a directory.
func (b *browser) photograph(name string) {
	if directory := os.Getenv("GITSYNC_TEST_SCREENSHOTS"); directory != "" {
		image, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		b.w.must(err)
		b.w.must(os.WriteFile(filepath.Join(directory, name), image, 0o600))
	}
}
