package kernels_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/espalier/espalier/kernels"
)

func TestShapeErrorGivesTheModelsLine(t *testing.T) {
	assert.EqualError(t, &kernels.ShapeError{Op: "sum", Problem: "X is missing", File: "model.go", Line: 7},
		"model.go:7: sum: X is missing")
}

func TestOutOfMemoryErrorGivesItsNumbers(t *testing.T) {
	cause := errors.New("the driver refused")
	err := &kernels.OutOfMemoryError{
		Need: 3 << 30, Limit: 2 << 30, Err: cause, Advice: []string{"a smaller batch"},
		Parts:   []kernels.MemoryPart{{Name: "weights", Bytes: 1 << 30}},
		Largest: []kernels.MemoryPart{{Name: "logits", Bytes: 5 << 20}},
	}
	assert.ErrorIs(t, err, cause)
	assert.Regexp(t, `^out of memory: 3.00 GiB needed, 2.00 GiB available \(the driver refused\)
  weights +1.00 GiB
largest values:
  logits +5.00 MiB
what would help:
  a smaller batch$`, err.Error())
}
