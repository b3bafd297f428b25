package nn

import "gorgonia.org/tensor"

// An Example is one item of a batch, such as a pair of sentences. Its inputs go by the names that
// the model gave them, and each has a length of its own: nothing is padded.
type Example struct {
	// ID tells examples apart. Dropout is keyed on it, so the way in which a batch is split
	// changes no result.
	ID     int64
	Tokens map[string][]int32
	Values map[string]tensor.Tensor // float32, [length, width]
}
