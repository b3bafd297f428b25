package main

import (
	"errors"
	"os"
	"regexp"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/dist/ranks"
	"github.com/espalier/espalier/train/recipe"
)

// benchFlags are the flags that every benchmark shares with bench/torch_peer.py.
type benchFlags struct {
	device              deviceFlags
	preset              string
	batchTokens, length int
	seed                uint64
	world               *ranks.World // nil without ranks
}

func (b *benchFlags) register(flags *pflag.FlagSet) {
	b.registerSizes(flags)
	registerSeed(flags, &b.seed)
	b.device.register(flags)
}

func (b *benchFlags) registerSizes(flags *pflag.FlagSet) {
	b.batchTokens, b.length = 2048, recipe.SentenceLength
	registerPreset(flags, &b.preset, "the model's sizes")
	flags.Var(option.Count(&b.batchTokens, 1), "batch-tokens", "the tokens of one update, on each side")
	flags.Var(option.Count(&b.length, 1), "length", "the tokens of a sentence")
}

func (b *benchFlags) checkLength() error {
	if b.length > b.batchTokens {
		return fault.Input("--length is %d, which is more than --batch-tokens, %d", b.length, b.batchTokens)
	}
	return nil
}

// A benchHeader says where a benchmark ran.
type benchHeader struct {
	Espalier  string `json:"espalier"`
	Device    string `json:"device"`
	Chip      string `json:"chip"`
	Kernels   string `json:"kernels"`
	Precision string `json:"precision"`
	Threads   int    `json:"threads"`
}

func newBenchHeader(info kernels.Info) benchHeader {
	return benchHeader{version(), info.Kind, info.Name, info.Kernels, info.Precision.String(), info.Threads}
}

// A workload is the peer's: a preset with dropout, Adam with clipping, and one random batch.
type workload struct {
	*nn.Session
	pruner *prune.Pruner
	graph  *nn.Graph // nil if nothing is trained
	loss   *nn.Loss
	batch  []nn.Example // of all ranks
	own    []nn.Example
	world  *ranks.World
	group  *ranks.Group // nil on a single rank
}

func (b *benchFlags) start(dev kernels.Device, pruning prune.Config, training bool) (*workload, error) {
	if err := b.checkLength(); err != nil {
		return nil, err
	}
	model, err := recipe.Translator(b.preset)
	if err != nil {
		return nil, err
	}
	options := nn.Options{Seed: b.seed, MemoryLimit: b.device.memoryLimit}
	if training {
		options.Optimizer, options.Clip = nn.AdamW{}, 1
	}
	if pruning, err = pruning.Resolve(0); err != nil {
		return nil, err
	}
	if training { // as the trainer holds its matrices; `espalier prune` masks them
		storage, err := pruning.Storage(model.Parameters(), nil)
		if err != nil {
			return nil, err
		}
		options.Storage = nn.SuitStorage(storage, dev.Info(), b.world.Size() > 1)
	}
	w := &workload{world: b.world}
	if b.world.Size() > 1 {
		if w.group, err = b.world.Group(dev); err != nil {
			return nil, err
		}
		options.Group = w.group
	}
	w.Session = nn.NewSession(dev, model.Parameters(), options)
	if training {
		w.batch = recipe.RandomText{Shape: model.Shape(), Length: b.length}.Batch(b.seed, b.batchTokens)
		rank, size := b.world.Rank(), b.world.Size()
		w.own = w.batch[rank*len(w.batch)/size : (rank+1)*len(w.batch)/size]
		largest := w.batch[:(len(w.batch)+size-1)/size]
		w.graph = w.Graph(nn.GraphOptions{Name: "training", Capacity: nn.Capacity{}.Cover(largest), Training: true})
		w.loss = model.Loss(w.graph)
		w.graph.Backward(w.loss)
	}
	if w.pruner, err = prune.New(w.Session, pruning); err == nil {
		err = w.Start()
	}
	if err == nil {
		_, err = w.pruner.Report() // This draws the starting weights, which is no part of what is measured.
	}
	if err = b.world.Agree(err); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// train makes updates, waits for the last, and returns their mean loss.
func (w *workload) train(steps int) (float64, error) {
	if steps == 0 {
		return 0, nil
	}
	for range steps {
		if err := w.step(); err != nil {
			return 0, w.world.Abort(err)
		}
	}
	total, err := w.loss.Take().Wait()
	return total.Mean(), w.world.Agree(err)
}

// step makes an update. Ranks agree on it first, as the trainer's do.
func (w *workload) step() error {
	const rate = 1e-4
	if w.group == nil {
		_, err := w.graph.Step(w.batch, rate)
		return err
	}
	defer w.world.Doing(ranks.Stepping)()
	err := w.graph.ReduceScatter(w.own, float64(len(w.own))/float64(len(w.batch)))
	if err == nil {
		err = w.world.Agree(nil)
	}
	if err == nil {
		_, err = w.Update(rate)
	}
	return err
}

// sent returns the bytes of gradients that have been summed over the ranks.
func (w *workload) sent() int64 {
	if w.group == nil {
		return 0
	}
	return w.group.Sent()
}

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// outsideMemory returns the memory in use as the driver or the system sees it, and its peak so far. Only Linux
// keeps a peak, and only of a process's own memory: elsewhere it is the figure now.
func outsideMemory(dev kernels.Device) (now, peak int64, err error) {
	memory, err := dev.Memory()
	if err != nil || dev.Info().Kind == "cuda" {
		return memory.Outside, memory.Outside, err
	}
	status, _ := os.ReadFile("/proc/self/status")
	if match := peakResident.FindSubmatch(status); match != nil {
		peak, err = strconv.ParseInt(string(match[1]), 10, 64)
	}
	return memory.Outside, max(memory.Outside, 1024*peak), err
}
