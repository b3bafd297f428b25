package tokenizer

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strings"
)

const (
	// countBudget bounds the memory of learning, whatever the size of the text. It is about
	// 850,000 distinct words, far more than any vocabulary takes its pieces from.
	countBudget = 48 << 20
	entryBytes  = 48 // what an entry takes beside its text
)

type counted struct {
	text  string
	count int64
}

// counter counts strings, and forgets the rarer half whenever they outgrow its budget.
type counter struct {
	budget  int
	used    int
	entries []counted
	index   map[string]int32
}

func newCounter(budget int) *counter { return &counter{budget: budget, index: map[string]int32{}} }

func (c *counter) add(text []byte, count int64) {
	if i, found := c.index[string(text)]; found {
		c.entries[i].count += count
		return
	}
	c.insert(counted{string(text), count})
	if c.used > c.budget {
		c.forgetRare()
	}
}

func (c *counter) insert(entry counted) {
	c.index[entry.text] = int32(len(c.entries))
	c.entries = append(c.entries, entry)
	c.used += len(entry.text) + entryBytes
}

func (c *counter) forgetRare() {
	// Ties go by hash, since alphabetical order would drop one script's words before another's.
	slices.SortFunc(c.entries, func(a, b counted) int {
		if a.count != b.count {
			return cmp.Compare(b.count, a.count)
		}
		byHash := cmp.Compare(crc32.ChecksumIEEE([]byte(a.text)), crc32.ChecksumIEEE([]byte(b.text)))
		return cmp.Or(byHash, strings.Compare(a.text, b.text))
	})
	all := c.entries
	c.entries, c.used = all[:0], 0
	clear(c.index)
	for i := 0; i < len(all) && c.used < c.budget/2; i++ {
		c.insert(all[i])
	}
}

// ranked ends the counting, and returns the strings with the most frequent first.
func (c *counter) ranked() []counted {
	c.index = nil
	slices.SortFunc(c.entries, func(a, b counted) int {
		return cmp.Or(cmp.Compare(b.count, a.count), strings.Compare(a.text, b.text))
	})
	return c.entries
}
