package train

import (
	"errors"
	"maps"
	"slices"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
)

// A pass is a graph over batches, with its loss.
type pass struct {
	graph *nn.Graph
	loss  *nn.Loss
}

// programs is a session with all that a run replays.
type programs struct {
	session  *nn.Session
	pruner   *prune.Pruner
	training pass
	regrow   pass // training, with the gradients of pruned weights too
	valid    pass
	scorers  map[string]func() (float64, error)
	plan     nn.Plan
}

// record plans a run's programs at one capacity. It allocates nothing.
func (f *fitter) record(capacity nn.Capacity, recompute bool) (*programs, error) {
	model, config, options := f.model, f.config, f.config.options()
	options.Group, options.Storage = f.group, f.storage
	p := &programs{session: nn.NewSession(f.target, model.Parameters(), options)}
	var err error
	newPass := func(options nn.GraphOptions) pass {
		options.Capacity, options.Recompute = capacity, recompute
		g := p.session.Graph(options)
		if teacher := config.Teacher; options.Training && teacher.Model != nil {
			g.Distill(teacher.Model.Loss, teacher.Share)
		}
		loss := model.Loss(g)
		if loss == nil {
			err = errors.New("the model recorded no loss")
		} else if options.Training {
			g.Backward(loss)
		}
		return pass{g, loss}
	}
	p.training = newPass(nn.GraphOptions{Name: "training", Training: true})
	if config.Valid != nil {
		p.valid = newPass(nn.GraphOptions{Name: "validation"})
	}
	if sticky := p.training.graph.Err(); sticky != nil {
		return nil, sticky
	}
	if err != nil {
		return nil, err
	}
	if p.pruner, err = prune.New(p.session, config.Prune); err != nil {
		return nil, err
	}
	if p.pruner.Regrows() {
		p.regrow = newPass(nn.GraphOptions{Name: "training for regrowth", Training: true, WholeGradients: true})
	}
	p.scorers = map[string]func() (float64, error){}
	for _, name := range slices.Sorted(maps.Keys(config.Scorers)) {
		if p.scorers[name], err = config.Scorers[name](p.session, capacity); err != nil {
			return nil, err
		}
	}
	p.plan, err = p.session.Plan()
	if f.ncclBytes > 0 {
		p.plan.Total += f.ncclBytes
		p.plan.Parts = append(slices.Clip(p.plan.Parts), kernels.MemoryPart{Name: "NCCL", Bytes: f.ncclBytes})
	}
	return p, err
}
