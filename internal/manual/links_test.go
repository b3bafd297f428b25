package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// anchors lists a page's headings as GitHub names them in links.
func anchors(page string) (names []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsListed(t *testing.T) {
	pages, err := Pages(root)
	require.NoError(t, err)
	prose, link := regexp.MustCompile("(?s)```.*?```"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for name, text := range pages {
		assert.True(t, name == "README.md" || strings.Contains(pages["README.md"], "("+name), "the README does not list %s", name)
		for _, found := range link.FindAllStringSubmatch(prose.ReplaceAllString(text, ""), -1) {
			target := name
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(name), found[1])
			}
			if _, err := os.Stat(filepath.Join(root, target)); assert.NoError(t, err, name) && found[2] != "" {
				assert.Contains(t, anchors(pages[target]), found[2], "%s links to %s", name, target)
			}
		}
	}
}
