package calibrate

import (
	"context"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune"
)

// A Method is a way to prune a model that has been trained.
type Method uint8

// The methods.
const (
	// Auto keeps the most of a model. It shares the sparsity out by sensitivity, fits each matrix to the dense model's
	// output by ADMM, and refines each sublayer by gradient descent.
	Auto      Method = iota
	Magnitude        // needs no text, and so is not for [Prune]
	Wanda            // Sun and others, 2023; it changes no weight that it keeps
	SparseGPT        // Frantar and Alistarh, 2023
	ADMM             // Boža, 2024
)

var methodNames = []string{"auto", "magnitude", "wanda", "sparsegpt", "admm"}

func (m Method) String() string { return methodNames[m] }

// MarshalText returns the method's name.
func (m Method) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads "auto", "magnitude", "wanda", "sparsegpt" or "admm".
func (m *Method) UnmarshalText(text []byte) error {
	index := slices.Index(methodNames, strings.ToLower(strings.TrimSpace(string(text))))
	if index < 0 {
		return fault.Input("there is no method %q: choose from %s", text, strings.Join(methodNames, ", "))
	}
	*m = Method(index)
	return nil
}

// A Goal says what [Prune] takes from a model.
type Goal struct {
	// Matrices names those to prune. All lie inside the model's blocks, and can take the pattern.
	Matrices []string
	Sparsity float64 // of those that have no override; with N:M, the pattern's own
	Pattern  prune.Pattern
	// Scope is [prune.Module] to take the same share of each matrix, as the published methods always do.
	Scope     prune.Scope
	Overrides []prune.Override
	Cap       float64 // the most sparsity for one matrix; 0 for no limit
}

// Options are the settings of [Prune] and [Shrink]. The zero value is useful.
type Options struct {
	Method Method // Shrink takes only Auto
	// Dir is a folder for the finished sublayers, from which the same call resumes. See [Discard]. Without it they are
	// held in memory.
	Dir         string
	MemoryLimit int64 // as in [nn.Options]
	OnProgress  func(Progress)
	OnNotice    func(string)
}

// Progress tells of a sublayer that has been through a stage.
type Progress struct {
	Stage       string // "measuring", which only Auto has, and then "fitting"
	Done, Total int
	Sublayer    string
}

// Prune returns the goal's matrices, pruned, by their names. What is pruned already stays so, and counts toward the
// sparsity. The examples have the inputs that the network's loss reads.
//
// It freezes some of the network's parameters, so declare one for this call alone.
func Prune(
	ctx context.Context, device kernels.Device, network family.Model, weights nn.Weights, examples []nn.Example, goal Goal, options Options,
) (map[string]Matrix, error) {
	j, err := newPruningJob(device, network, weights, examples, goal, options)
	if err != nil {
		return nil, err
	}
	if err := j.begin(ctx, goal); err != nil {
		return nil, err
	}
	if err := j.allocate(ctx, goal); err != nil {
		return nil, err
	}
	return j.fitAll(ctx)
}

// Plan returns the most that [Prune] holds on a device at once. Only the lengths of the examples matter.
func Plan(target kernels.Target, network family.Model, examples []nn.Example, goal Goal, options Options) (nn.Plan, error) {
	j, err := newPruningJob(target, network, nil, examples, goal, options)
	if err != nil {
		return nn.Plan{}, err
	}
	return j.plan()
}

func newPruningJob(target kernels.Target, network family.Model, weights nn.Weights, examples []nn.Example, goal Goal, options Options) (*job, error) {
	if options.Method == Magnitude || options.Method > ADMM {
		return nil, fault.Input("method number %d is not one that calibrates", options.Method)
	}
	if !(goal.Sparsity >= 0 && goal.Sparsity < 1) {
		return nil, fault.Input("the sparsity is %v, but must be at least 0 and below 1", goal.Sparsity)
	}
	j, err := newJob(target, network, weights, examples, options)
	if err != nil {
		return nil, err
	}
	j.pattern = goal.Pattern
	inside := map[string]*nn.Parameter{}
	for _, sub := range j.sublayers {
		for _, p := range sub.matrices() {
			inside[p.Name()] = p
		}
	}
	for _, name := range goal.Matrices {
		p := inside[name]
		if p == nil {
			return nil, fault.Input("%s is not a matrix inside the model's blocks, so only the method magnitude can prune it: "+
				"prune the blocks first, and then the result", name)
		}
		if misfit := goal.Pattern.Misfit(p.Shape()[0], p.Shape()[1]); misfit != "" {
			return nil, fault.Input("%s: %s", name, misfit)
		}
	}
	return j, nil
}
