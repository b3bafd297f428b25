// Package random holds the counter-based hash behind dropout and random scores. A number depends
// only on its coordinates, so there is no generator state to save or to share between threads.
package random

// Step is the odd constant, 2³²/φ, that spaces neighbouring counters apart.
const Step = 0x9E3779B9

// Mix scrambles a word, one to one. The constants are those of Chris Wellons's "lowbias32".
func Mix(x uint32) uint32 {
	x ^= x >> 16
	x *= 0x7FEB352D
	x ^= x >> 15
	x *= 0x846CA68B
	x ^= x >> 16
	return x
}

// Key folds numbers, in order, into one word.
func Key(numbers ...uint64) uint32 {
	var key uint32
	for _, number := range numbers {
		key = Mix(key + Step + uint32(number))
		key = Mix(key + Step + uint32(number>>32))
	}
	return key
}
