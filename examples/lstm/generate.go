package main

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	english = strings.Fields("zero one two three four five six seven eight nine")
	german  = strings.Fields("null eins zwei drei vier fünf sechs sieben acht neun")
)

// A pair of files has a translation of each line of source on the same line of target.
type pair struct{ source, target string }

// generate writes lists of four to nine digits in English words, and the same lists backward in German.
// The name seeds them.
func generate(dir, name string, count int) (pair, error) {
	var seed [32]byte
	copy(seed[:], name)
	random := rand.New(rand.NewChaCha8(seed))
	var sources, targets []byte
	for range count {
		var source, target []string
		for range 4 + random.IntN(6) {
			digit := random.IntN(len(english))
			source, target = append(source, english[digit]), append(target, german[digit])
		}
		slices.Reverse(target)
		sources = append(sources, strings.Join(source, " ")+"\n"...)
		targets = append(targets, strings.Join(target, " ")+"\n"...)
	}
	files := pair{filepath.Join(dir, name+".en"), filepath.Join(dir, name+".de")}
	return files, errors.Join(os.WriteFile(files.source, sources, 0o600), os.WriteFile(files.target, targets, 0o600))
}
