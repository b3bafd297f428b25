package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// A task is the sizes of generated data. A document has the label fault7 if it says "has sign7", but not
// for "no sign7", so a model must see neighbouring words together. All else is noise.
type task struct {
	words, width, labels int
	train, valid         int // documents
	length, longest      int // in words: about that of each document, and that of the first for training
	mentions             int // of signs, in each document
}

var tasks = map[string]task{
	"small": {words: 300, width: 32, labels: 12, train: 2000, valid: 200, length: 30, longest: 1000, mentions: 4},
	// With the row for unknown words, its table is 121,674 × 100. It is for measuring memory, and too short to learn.
	"large": {words: 121_673, width: 100, labels: 4987, train: 96, valid: 4, length: 500, longest: 23_000, mentions: 60},
}

// generate writes the task's files in dir.
func (t task) generate(dir string) (files, error) {
	f := files{train: filepath.Join(dir, "train.txt"), valid: filepath.Join(dir, "valid.txt"), vectors: filepath.Join(dir, "vectors.txt")}
	random := rand.New(rand.NewPCG(1, 2))
	return f, errors.Join(
		writeLines(f.train, t.train, func(out io.Writer, index int) {
			length := t.drawLength(random)
			if index == 0 {
				length = t.longest
			}
			t.writeDocument(out, random, length, index*t.mentions)
		}),
		writeLines(f.valid, t.valid, func(out io.Writer, _ int) { t.writeDocument(out, random, t.drawLength(random), t.labels) }),
		writeLines(f.vectors, t.words, func(out io.Writer, index int) {
			fmt.Fprint(out, t.word(index))
			for range t.width {
				fmt.Fprintf(out, " %.4f", 0.4*random.NormFloat64())
			}
		}),
	)
}

func (t task) drawLength(random *rand.Rand) int { return t.length/2 + random.IntN(t.length) }

// word lists the signs first, then the two words that go before them, and then the noise.
func (t task) word(index int) string {
	switch {
	case index < t.labels:
		return fmt.Sprint("sign", index)
	case index < t.labels+2:
		return []string{"has", "no"}[index-t.labels]
	}
	return fmt.Sprint("word", index)
}

// writeDocument affirms the signs from due on, while there are any, so that every label occurs in training.
func (t task) writeDocument(out io.Writer, random *rand.Rand, length, due int) {
	phrases := make([]string, length-t.mentions)
	for i, sign := range random.Perm(t.labels)[:t.mentions] {
		verb := t.word(t.labels + random.IntN(2))
		if due+i < t.labels {
			sign, verb = due+i, "has"
		}
		phrases[i] = verb + " " + t.word(sign)
		if verb == "has" {
			fmt.Fprintf(out, "%sfault%d ", labelPrefix, sign)
		}
	}
	for i := t.mentions; i < len(phrases); i++ {
		phrases[i] = t.word(t.labels + 2 + random.IntN(t.words-t.labels-2))
	}
	random.Shuffle(len(phrases), func(i, j int) { phrases[i], phrases[j] = phrases[j], phrases[i] })
	fmt.Fprint(out, strings.Join(phrases, " "))
}

func writeLines(path string, count int, write func(out io.Writer, index int)) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file) // which keeps its first error for Flush
	for index := range count {
		write(out, index)
		fmt.Fprintln(out)
	}
	return errors.Join(out.Flush(), file.Close())
}
