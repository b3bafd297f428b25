package calibrate

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune/calibrate/internal/transfer"
)

const (
	pruningEpochs   = 2
	shrinkingEpochs = 4    // What is left must make up for whole layers.
	refinementRate  = 0.02 // at its peak, as a share of a typical weight
)

// A refinement trains a sublayer's matrices together, with their masks fixed, toward the dense model's residual stream.
// Unlike the solver, it sees through the attention or the activation between them.
type refinement struct {
	*pass
	epochs  int
	check   *nn.Graph      // only measures
	loss    *nn.Loss       // of check
	columns kernels.Tensor // the factor of each column's error, in every row
}

func (j *job) newRefinement(sub *sublayer, in state, target *stream) refinement {
	epochs := pruningEpochs
	if j.shrinking {
		epochs = shrinkingEpochs
	}
	p := j.newPass(&sub.part, nn.AdamW{Epsilon: 1e-16}) // The error has no natural scale.
	columns := p.newPort(target).tensor
	record := func() *nn.Loss {
		_, trace := p.applyTo(&sub.part, in)
		difference := nn.Subtract(residualSum(trace), p.read(target, false))
		difference = nn.Multiply(difference, p.graph.Tokens(sub.input).Value(columns, false))
		return nn.NewLoss(nn.Sum(nn.Multiply(difference, difference), nn.Columns))
	}
	check, loss := p.graph, record()
	p.graph = p.session.Graph(nn.GraphOptions{Name: "refinement", Capacity: j.text.capacity})
	p.graph.Backward(record())
	return refinement{p, epochs, check, loss, columns}
}

// run changes the matrices that are not frozen, unless that makes the error larger.
func (r refinement) run(ctx context.Context, weights overlay, importance []float32) error {
	trained := slices.DeleteFunc(r.session.Parameters().All(), (*nn.Parameter).Frozen)
	// Adam moves every weight by about the rate, so the matrix with the smallest weights sets it.
	rate := math.Inf(1)
	for _, p := range trained {
		rate = min(rate, refinementRate*weights.matrices[p.Name()].typicalSize())
	}
	for c, value := range importance {
		importance[c] = float32(math.Sqrt(float64(value)))
	}
	return r.withSession(weights, func() error {
		if err := transfer.Write(r.columns, slices.Repeat(importance, r.columns.Rows)); err != nil {
			return err
		}
		before, err := r.measure(ctx)
		if err != nil {
			return err
		}
		if err := r.descend(ctx, rate); err != nil {
			return err
		}
		after, err := r.measure(ctx)
		if err != nil || !(after < before) {
			return err
		}
		for _, p := range trained {
			values, err := r.session.Weights(p)
			if err != nil {
				return err
			}
			m := weights.matrices[p.Name()]
			m.values = values.Float32s()
			m.round()
		}
		return nil
	})
}

// descend warms the rate up, and then lets it fall to nothing.
func (r refinement) descend(ctx context.Context, peak float64) error {
	batches := len(r.text.batches)
	random, step, steps := rand.New(rand.NewPCG(0, 0)), 0.0, float64(r.epochs*batches)
	for range r.epochs {
		for _, index := range random.Perm(batches) {
			step++
			err := r.runBatch(ctx, index, func(batch []nn.Example) error {
				_, err := r.graph.Step(batch, peak*min(step/(steps/10), (steps+1-step)/steps))
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// measure returns the error on the first few batches.
func (r refinement) measure(ctx context.Context) (float64, error) {
	const batches = 2
	for index := range min(batches, len(r.text.batches)) {
		if err := r.runBatch(ctx, index, r.check.Run); err != nil {
			return 0, err
		}
	}
	total, err := r.loss.Take().Wait()
	return total.Loss, err
}

// typicalSize is the root mean square of the kept weights.
func (m *matrix) typicalSize() float64 {
	var squares float64
	for _, w := range m.values {
		squares += float64(w) * float64(w)
	}
	return math.Sqrt(squares / float64(max(m.mask.Count(), 1)))
}
