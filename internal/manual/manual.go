// Package manual finds the examples in the README and docs, for the tests that run and compile them.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A Block is a fenced example.
type Block struct {
	Place string // its page and line
	Text  string
}

// Pages returns the text of each page, by its path from the repository's root.
func Pages(root string) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil {
		return nil, err
	}
	pages := map[string]string{}
	for _, path := range append(paths, filepath.Join(root, "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		name, err := filepath.Rel(root, path)
		if err != nil {
			return nil, err
		}
		pages[name] = string(text)
	}
	return pages, nil
}

// Blocks returns the examples in one language. It is an error if there are none.
func Blocks(root, language string) (blocks []Block, err error) {
	pages, err := Pages(root)
	fenced := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```$")
	for name, text := range pages {
		for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
			blocks = append(blocks, Block{fmt.Sprintf("%s:%d", name, 1+strings.Count(text[:at[0]], "\n")), text[at[2]:at[3]]})
		}
	}
	if err == nil && len(blocks) == 0 {
		err = fmt.Errorf("the manual in %s has no example in %s", root, language)
	}
	return blocks, err
}
