// Package nearest finds the name that a misspelt one was meant to be.
package nearest

import "strings"

// listed is the most names that a hint lists when none is near.
const listed = 16

// Find returns the name that takes the fewest edits to reach from typed, if those are few enough for a
// slip, or else the first that contains typed.
func Find(typed string, names []string) (name string, found bool) {
	typed = strings.ToLower(typed)
	bare := strings.TrimLeft(typed, "-")
	fewest := max(1, len(bare)/3) + 1
	for _, candidate := range names {
		if count := edits([]rune(typed), []rune(strings.ToLower(candidate))); count < fewest {
			name, found, fewest = candidate, true, count
		}
	}
	for _, candidate := range names {
		if !found && len(bare) > 2 && strings.Contains(strings.ToLower(candidate), bare) {
			return candidate, true
		}
	}
	return name, found
}

// Hint ends a sentence about an unknown name, with the nearest of names or else a short list of them.
func Hint(typed string, names []string) string {
	if name, found := Find(typed, names); found {
		return "; did you mean " + name + "?"
	}
	if len(names) == 0 || len(names) > listed {
		return ""
	}
	return "; choose from " + strings.Join(names, ", ")
}

// edits counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func edits(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			change := 1
			if a[i] == b[j] {
				change = 0
			}
			row[j+1] = min(old[j+1]+1, row[j]+1, old[j]+change)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
