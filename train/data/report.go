package data

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	recordedLines = 1000
	shownLines    = 5
	notCached     = "; not cached, as the default cache directory cannot be written"
)

// Report says what loading did with the text.
type Report struct {
	Pairs        int   // kept, truncated ones included
	SourceTokens int64 // in the kept pairs, with EOS
	TargetTokens int64

	Blank Lines // pairs with nothing on one side or both, which are always skipped
	Long  Lines // pairs over MaxLength, which Policy settled

	MaxLength int
	Policy    LongPolicy

	// Cache is the path of the cache file. It is empty if the default directory could not be
	// written, in which case the next load tokenises the text again.
	Cache string
	// Reused is true if an earlier load made the cache file.
	Reused bool
}

// Lines is a number of lines, and where they are.
type Lines struct {
	Count   int
	Numbers []int // from 1; only the first 1,000
}

func (l *Lines) add(number int) {
	if l.Count++; l.Count <= recordedLines {
		l.Numbers = append(l.Numbers, number)
	}
}

// String lists the first few lines.
func (l Lines) String() string {
	var shown []string
	for _, number := range l.Numbers[:min(len(l.Numbers), shownLines)] {
		shown = append(shown, strconv.Itoa(number))
	}
	text := plural(l.Count, "line") + " " + strings.Join(shown, ", ")
	if l.Count > len(shown) {
		text += fmt.Sprintf(" and %d more", l.Count-len(shown))
	}
	return text
}

// String sums up the report in one line.
func (r Report) String() string {
	text := fmt.Sprintf("%d %s, %d source and %d target tokens", r.Pairs, plural(r.Pairs, "pair"), r.SourceTokens, r.TargetTokens)
	for _, remark := range r.remarks() {
		text += "; " + remark
	}
	if r.Cache == "" {
		text += notCached
	}
	return text
}

func (r Report) remarks() []string {
	var remarks []string
	if r.Blank.Count > 0 {
		remarks = append(remarks, fmt.Sprintf("skipped %d blank %s (%s)", r.Blank.Count, plural(r.Blank.Count, "pair"), r.Blank))
	}
	if r.Long.Count > 0 {
		verb := map[LongPolicy]string{Skip: "skipped", Truncate: "truncated", Fail: "found"}[r.Policy]
		remarks = append(remarks, fmt.Sprintf("%s %d %s longer than %d tokens (%s)",
			verb, r.Long.Count, plural(r.Long.Count, "pair"), r.MaxLength, r.Long))
	}
	return remarks
}

func plural(count int, noun string) string {
	if count == 1 {
		return noun
	}
	return noun + "s"
}
