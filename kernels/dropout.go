package kernels

// Dropout is the dropout setting of an op; the zero value drops nothing.
//
// With Mix the function of package internal/random, and all arithmetic on uint32, the element in
// row r and column c is dropped where
//
//	Mix(Mix(Keys[r] + Site·0x9E3779B9) + c·0x9E3779B9) < uint32(float64(Rate)·2³²)
//
// A dropped element is exactly zero, and the others are multiplied by 1/(1 − Rate). A row's key
// stands for seed, update, example and position, so the result does not depend on the row in which
// an example lands.
type Dropout struct {
	Rate float32
	Site uint32 // tells the uses of dropout in a model apart
	Keys Tensor // int32 vector, one for each row; needed if Rate > 0
}

func (s *Signature) dropout(d *Dropout, rows int) {
	s.Require(d.Rate >= 0 && d.Rate < 1, "the dropout rate is %v, but must be at least 0 and below 1", d.Rate)
	if d.Rate > 0 {
		s.Tensor("Dropout.Keys", &d.Keys, Reads, Int32, 1, rows)
	}
}
