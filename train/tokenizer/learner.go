package tokenizer

// learner merges the most frequent pair of neighbours, again and again. It keeps every pair's count
// up to date and knows the runs in which the pair occurs, so a merge visits only those.
type learner struct {
	pieces []string
	merges []pair

	symbols []int32 // of all runs, end to end
	runs    []run

	tallies []tally // in order of first appearance, which breaks ties
	index   map[pair]int32
	pending queue // of the first queued tallies, by negated count, which may have fallen since
	queued  int
}

type run struct {
	start, length int32
	count         int64
}

type tally struct {
	pair
	count int64
	runs  []int32
}

// newLearner takes pieces that end with the alphabet. Any other character becomes Unk, which
// never merges.
func newLearner(pieces []string, runs []counted) *learner {
	ids := map[rune]int32{}
	for id := MinSize; id < len(pieces); id++ {
		ids[[]rune(pieces[id])[0]] = int32(id)
	}
	l := &learner{pieces: pieces, index: map[pair]int32{}, runs: make([]run, len(runs))}
	for number, source := range runs {
		start, previous := len(l.symbols), int32(Unk)
		for _, character := range source.text {
			id := max(ids[character], Unk)
			l.symbols = append(l.symbols, id)
			l.adjust(pair{previous, id}, source.count, int32(number))
			previous = id
		}
		l.runs[number] = run{int32(start), int32(len(l.symbols) - start), source.count}
	}
	return l
}

// adjust changes the count of a pair, for an occurrence that has come or gone in the numbered run.
func (l *learner) adjust(neighbours pair, change int64, number int32) {
	if neighbours.left == Unk || neighbours.right == Unk {
		return
	}
	i, found := l.index[neighbours]
	if !found {
		i = int32(len(l.tallies))
		l.index[neighbours] = i
		l.tallies = append(l.tallies, tally{pair: neighbours})
	}
	entry := &l.tallies[i]
	entry.count += change
	if change > 0 && (len(entry.runs) == 0 || entry.runs[len(entry.runs)-1] != number) {
		entry.runs = append(entry.runs, number)
	}
}

func (l *learner) mergeUpTo(size int) {
	for len(l.pieces) < size {
		i, found := l.mostFrequent()
		if !found {
			return
		}
		best, merged := l.tallies[i], int32(len(l.pieces))
		l.pieces = append(l.pieces, l.pieces[best.left]+l.pieces[best.right])
		l.merges = append(l.merges, best.pair)
		for _, number := range best.runs {
			l.mergeRun(number, best.pair, merged)
		}
		l.tallies[i].runs = nil
	}
}

// mostFrequent relies on a count never rising after the merge that made its pair: an entry of the
// queue can only be too hopeful, and is corrected when it reaches the front.
func (l *learner) mostFrequent() (index int32, found bool) {
	offer := func(i int32) {
		if count := l.tallies[i].count; count >= 2 {
			l.pending.push(candidate{-count, i})
		} else {
			l.tallies[i].runs = nil
		}
	}
	for ; l.queued < len(l.tallies); l.queued++ {
		offer(int32(l.queued))
	}
	for len(l.pending) > 0 {
		best := l.pending.pop()
		if l.tallies[best.index].count == -best.cost {
			return best.index, true
		}
		offer(best.index)
	}
	return 0, false
}

func (l *learner) mergeRun(number int32, merge pair, merged int32) {
	current := &l.runs[number]
	symbols := l.symbols[current.start : current.start+current.length]
	kept := symbols[:0]
	for i := 0; i < len(symbols); i++ {
		if symbols[i] != merge.left || i+1 == len(symbols) || symbols[i+1] != merge.right {
			kept = append(kept, symbols[i])
			continue
		}
		if len(kept) > 0 {
			before := kept[len(kept)-1]
			l.adjust(pair{before, merge.left}, -current.count, number)
			l.adjust(pair{before, merged}, current.count, number)
		}
		if i+2 < len(symbols) {
			after := symbols[i+2]
			l.adjust(pair{merge.right, after}, -current.count, number)
			l.adjust(pair{merged, after}, current.count, number)
		}
		kept = append(kept, merged)
		i++
	}
	current.length = int32(len(kept))
}
