package nn

import (
	"errors"

	"github.com/espalier/espalier/kernels"
)

// StartLargest fits a batch to the memory. It has record make the graphs of a session for most rows, and for half as
// many each time that they do not fit, down to least. It returns the session that started, with the weights loaded
// in the least storage, or the refusal of the smallest. Without an optimizer, an export's matrices of int8 stay
// in that type, and the session can only run them.
func StartLargest(
	device kernels.Device, parameters *Parameters, weights Weights, options Options, most, least int, record func(s *Session, rows int),
) (*Session, error) {
	var err error
	options.inferenceOnly = options.Optimizer == nil
	if options.Storage, err = StorageOf(weights, parameters); err != nil {
		return nil, err
	}
	for rows := max(most, least); ; rows = max(rows/2, least) {
		s := NewSession(device, parameters, options)
		if s.err == nil {
			record(s, rows)
		}
		err := s.Start()
		if errors.As(err, new(*kernels.OutOfMemoryError)) && rows > least {
			continue
		}
		if err == nil {
			err = s.LoadModel(weights)
		}
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		return s, nil
	}
}
