package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dfs/internal/require"
)

var (
	codeBlock    = regexp.MustCompile("(?s)```.*?```")
	codeSpan     = regexp.MustCompile("`[^`]*`")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// readPage returns the text of a Markdown page, without its code blocks.
func readPage(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.OK(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors returns the anchors that GitHub gives to the headings of a page.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(readPage(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

// markdownPages returns the pages at the top of the tree, and those under docs and contrib.
func markdownPages(t *testing.T) []string {
	pages, err := filepath.Glob("../../*.md")
	require.OK(t, err)
	for _, folder := range []string{"../../docs", "../../contrib"} {
		require.OK(t, filepath.WalkDir(folder, func(name string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(name, ".md") {
				pages = append(pages, name)
			}
			return err
		}))
	}
	return pages
}

func TestEveryLinkInTheManualHasATarget(t *testing.T) {
	checked := 0
	for _, page := range markdownPages(t) {
		prose := codeSpan.ReplaceAllString(readPage(t, page), "")
		for _, match := range markdownLink.FindAllStringSubmatch(prose, -1) {
			link := match[1]
			if strings.Contains(link, "://") {
				continue
			}
			checked++
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, but no heading has that anchor", page, link)
			}
		}
	}
	if checked == 0 {
		t.Fatal("found no links")
	}
}
