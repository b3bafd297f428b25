package prune

import "slices"

// An Event tells of one change to the masks. Its figures come from their bits.
type Event struct {
	Step     int      `json:"step"` // 0 for a prune by hand
	Scope    Scope    `json:"scope"`
	Count    int64    `json:"count"`             // weights that went
	Regrown  int64    `json:"regrown,omitempty"` // weights that came back
	Sparsity float64  `json:"sparsity"`          // afterwards, as in [Report]
	Emptied  []string `json:"emptied,omitempty"` // matrices that lost their last weight
	Rewound  bool     `json:"rewound,omitempty"` // whether a [Lottery] began a round
	Note     string   `json:"note,omitempty"`    // what did not go as configured, and why
}

// A Report is the state of the matrices that take part in pruning, measured from their masks. Vectors
// never do.
type Report struct {
	Sparsity float64        `json:"sparsity"` // Pruned / Weights
	Weights  int64          `json:"weights"`
	Pruned   int64          `json:"pruned"`
	Tensors  []TensorReport `json:"tensors"`
	LeftOut  []LeftOut      `json:"left_out,omitempty"`
}

// A TensorReport is one matrix of a [Report].
type TensorReport struct {
	Name     string  `json:"name"`
	Shape    []int   `json:"shape"`
	Sparsity float64 `json:"sparsity"`
	Weights  int64   `json:"weights"`
	Pruned   int64   `json:"pruned"`
}

// LeftOut is a matrix that takes no part in pruning.
type LeftOut struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Report measures the masks. Unless they have changed, it does not touch the device.
func (p *Pruner) Report() (Report, error) {
	kept, err := p.kept()
	if err != nil {
		return Report{}, err
	}
	report := Report{Sparsity: p.sparsity(kept), Tensors: make([]TensorReport, len(kept)), LeftOut: slices.Clone(p.leftOut)}
	for i, m := range p.matrices {
		pruned := m.Size() - kept[i]
		report.Tensors[i] = TensorReport{m.Name(), m.Shape(), float64(pruned) / float64(m.Size()), m.Size(), pruned}
		report.Weights += m.Size()
		report.Pruned += pruned
	}
	return report, nil
}

// kept counts the weights that each matrix has left.
func (p *Pruner) kept() (kept []int64, err error) {
	kept = make([]int64, len(p.matrices))
	for i, m := range p.matrices {
		if kept[i], err = p.session.Kept(m.Parameter); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

func (p *Pruner) sparsity(kept []int64) float64 {
	var size, left int64
	for i, m := range p.matrices {
		size, left = size+m.Size(), left+kept[i]
	}
	return float64(size-left) / float64(max(size, 1))
}

func (p *Pruner) event(step int, before, after []int64) *Event {
	event := &Event{Step: step, Scope: p.config.Scope, Sparsity: p.sparsity(after)}
	for i, m := range p.matrices {
		event.Count += before[i] - after[i]
		if after[i] == 0 && before[i] > 0 {
			event.Emptied = append(event.Emptied, m.Name())
		}
	}
	return event
}

// measure makes a change, given the kept weights of each matrix, and returns what came of it.
func (p *Pruner) measure(step int, change func(kept []int64) error) (*Event, error) {
	before, err := p.kept()
	if err != nil {
		return nil, err
	}
	if err := change(before); err != nil {
		return nil, err
	}
	after, err := p.kept()
	if err != nil {
		return nil, err
	}
	return p.event(step, before, after), nil
}
