package tokenizer

import (
	"cmp"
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

func (c counted) bytes() int { return len(c.text) + entryBytes }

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
	c.used += entry.bytes()
}

// forgetRare keeps half of the budget, by a histogram of the counts: sorting would take most of the
// time of learning. Among equals, the strings seen first stay.
func (c *counter) forgetRare() {
	const top = 1 << 12
	var bytesByCount [top + 1]int
	for _, entry := range c.entries {
		bytesByCount[min(entry.count, top)] += entry.bytes()
	}
	threshold, room := int64(top), c.budget/2
	for ; threshold > 1 && bytesByCount[threshold] <= room; threshold-- {
		room -= bytesByCount[threshold]
	}
	all := c.entries
	c.entries, c.used = all[:0], 0
	clear(c.index)
	for _, entry := range all {
		if count := min(entry.count, top); count > threshold {
			c.insert(entry)
		} else if count == threshold && entry.bytes() <= room {
			c.insert(entry)
			room -= entry.bytes()
		}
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
