package tokenizer

import "unicode/utf8"

// gone marks a symbol that its left neighbour has absorbed.
const gone = -1

// symbol is a token in a word's doubly linked list.
type symbol struct{ id, previous, next int32 }

// encodeWord applies the merges in order of rank, and from the left among equals. A queue keeps
// this O(n log n), which matters for scripts that are written without spaces.
func (t *Tokenizer) encodeWord(word string) []int32 {
	if t.wholeWords {
		if id, found := t.ids[word]; found {
			return []int32{id}
		}
	}
	symbols := t.spell(word)
	ruleAt := func(position int32) (rule, bool) {
		if position < 0 || int(symbols[position].next) == len(symbols) {
			return rule{}, false
		}
		left := symbols[position]
		found, exists := t.rules[pair{left.id, symbols[left.next].id}]
		return found, exists
	}
	pending := make(queue, 0, len(symbols))
	offer := func(position int32) {
		if found, exists := ruleAt(position); exists {
			pending.push(candidate{int64(found.rank), position})
		}
	}
	for position := range symbols {
		offer(int32(position))
	}
	count := len(symbols)
	for len(pending) > 0 {
		best := pending.pop()
		found, exists := ruleAt(best.index)
		if !exists || int64(found.rank) != best.cost {
			continue // an earlier merge took one of the two symbols
		}
		left := &symbols[best.index]
		right := &symbols[left.next]
		left.id, left.next, right.id = found.merged, right.next, gone
		if int(left.next) < len(symbols) {
			symbols[left.next].previous = best.index
		}
		count--
		offer(left.previous)
		offer(best.index)
	}
	ids := make([]int32, 0, count)
	for _, symbol := range symbols {
		if symbol.id != gone {
			ids = append(ids, symbol.id)
		}
	}
	return ids
}

// spell gives a symbol to each character, or to each byte of one that the vocabulary lacks.
func (t *Tokenizer) spell(word string) []symbol {
	symbols := make([]symbol, 0, len(word))
	add := func(id int32) {
		position := int32(len(symbols))
		symbols = append(symbols, symbol{id, position - 1, position + 1})
	}
	for word != "" {
		_, width := utf8.DecodeRuneInString(word)
		if id, found := t.ids[word[:width]]; found {
			add(id)
		} else {
			for i := range width {
				add(firstByte + int32(word[i]))
			}
		}
		word = word[width:]
	}
	return symbols
}
