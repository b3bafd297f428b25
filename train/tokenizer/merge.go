package tokenizer

import "unicode/utf8"

// gone marks a symbol that its left neighbour has absorbed.
const gone = -1

// symbol is a token in a word's doubly linked list.
type symbol struct {
	id, previous, next int32
	rule               rule // for merging with the next symbol; the zero value if there is none
}

// encodeWord applies the merges in order of rank, and from the left among equals. A queue keeps
// this O(n log n), which matters for scripts that are written without spaces.
func (t *Tokenizer) encodeWord(word string) []int32 {
	if t.wholeWords {
		if id, found := t.ids[word]; found {
			return []int32{id}
		}
	}
	var shortWord [32]symbol // keeps most words off the heap
	symbols := t.spell(shortWord[:0], word)
	pending := make(queue, 0, len(symbols))
	offer := func(position int32) {
		if position < 0 {
			return
		}
		left := &symbols[position]
		left.rule = rule{}
		if int(left.next) < len(symbols) {
			left.rule = t.rules[pair{left.id, symbols[left.next].id}]
		}
		if left.rule != (rule{}) {
			pending.push(candidate{int64(left.rule.rank), position})
		}
	}
	for position := range symbols {
		offer(int32(position))
	}
	count := len(symbols)
	for len(pending) > 0 {
		best := pending.pop()
		left := &symbols[best.index]
		if left.id == gone || left.rule == (rule{}) || int64(left.rule.rank) != best.cost {
			continue // an earlier merge took one of the two symbols
		}
		right := &symbols[left.next]
		left.id, left.next, right.id = left.rule.merged, right.next, gone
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
func (t *Tokenizer) spell(symbols []symbol, word string) []symbol {
	add := func(id int32) {
		position := int32(len(symbols))
		symbols = append(symbols, symbol{id: id, previous: position - 1, next: position + 1})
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
