package main

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/espalier/espalier/internal/kernelbench"
)

var presets = []string{"base", "big"}

// A row is a target, with a figure for each case that it covers. The worst of them decides.
type row struct {
	work    string
	bound   float64
	unit    string
	atMost  bool
	figures []float64
}

func (r row) String() string {
	sign, measured := "≥", "not measured\t"
	if r.atMost {
		sign = "≤"
	}
	// A ratio to a missing figure is zero, infinite or NaN, and one missing case might have been the worst.
	if len(r.figures) > 0 && !slices.ContainsFunc(r.figures, func(f float64) bool { return !(f > 0) || math.IsInf(f, 0) }) {
		lowest, highest := slices.Min(r.figures), slices.Max(r.figures)
		measured = fmt.Sprintf("%.2f", lowest)
		if len(r.figures) > 1 {
			median := slices.Sorted(slices.Values(r.figures))[len(r.figures)/2]
			measured += fmt.Sprintf(" to %.2f, median %.2f of %d", highest, median, len(r.figures))
		}
		if r.atMost && highest <= r.bound || !r.atMost && lowest >= r.bound {
			measured += "\tmet"
		} else {
			measured += "\tMISSED"
		}
	}
	return fmt.Sprintf("%s\t%s %g%s\t%s", r.work, sign, r.bound, r.unit, measured)
}

// over gives a figure for each case whose name matches, in the presets named. It gives none unless all ran.
func (all jobs) over(pattern string, figure func(preset string, c kernelbench.Result) float64, presets ...string) (figures []float64) {
	names := regexp.MustCompile(pattern)
	for _, preset := range presets {
		cases := all["kernels-"+preset].Cases
		if len(cases) == 0 {
			return nil
		}
		for _, c := range cases {
			if names.MatchString(c.Name) {
				figures = append(figures, figure(preset, c))
			}
		}
	}
	return figures
}

func toCuBLAS(_ string, c kernelbench.Result) float64 { return c.CuBLASSeconds / c.Seconds }

// withHopper takes the same case from the job that had Hopper's kernel switched on.
func (all jobs) withHopper(preset string, c kernelbench.Result) float64 {
	for _, other := range all["kernels-"+preset+"-hopper"].Cases {
		if other.Name == c.Name {
			return toCuBLAS(preset, other)
		}
	}
	return 0
}

func (all jobs) rows() (rows []row) {
	atLeast := func(work string, bound float64, unit string, figures ...float64) {
		rows = append(rows, row{work: work, bound: bound, unit: unit, figures: figures})
	}
	speed := func(name string) float64 { return all[name].TokensPerSecond }
	for _, preset := range presets {
		for _, tokens := range []int{8192, 32768} {
			step, work := fmt.Sprintf("step-%s-%d", preset, tokens), fmt.Sprintf("step, %s, %d tokens, masks on", preset, tokens)
			if tokens == 8192 {
				atLeast(work, 2, "× PyTorch eager", speed(step)/speed(step+"-eager"))
			}
			atLeast(work, 1.2, "× the best torch.compile", min(speed(step)/speed(step+"-default"), speed(step)/speed(step+"-reduce-overhead")))
		}
	}

	const layers = `/(qkv|out|up|down|logits)/.*/`
	const scattered = `^matmul.*` + layers + `unstructured@0\.5$`
	atLeast("masked matmul, no structure, mma.sync", 0.6, "× cuBLAS", all.over(scattered, toCuBLAS, presets...)...)
	atLeast("the same, with Hopper's kernel on", 0.9, "× cuBLAS", all.over(scattered, all.withHopper, presets...)...)
	atLeast("2:4 forward, big", 1.3, "× cuBLAS dense", all.over(`^matmul`+layers+`2:4`, toCuBLAS, "big")...)
	atLeast("the same, with Hopper's kernel on", 1.3, "× cuBLAS dense", all.over(`^matmul`+layers+`2:4`, all.withHopper, "big")...)
	atLeast("90% of 64×64 blocks, 4096×4096", 4, "× cuBLAS dense", all.over(`/square/.*/block`, toCuBLAS, "big")...)
	atLeast("the same, the presets' shapes", 60, "% of the memory roofline",
		all.over(layers+`block`, func(_ string, c kernelbench.Result) float64 { return 100 * c.MemoryShare }, presets...)...)
	atLeast("the same, a step of big, 8192 tokens", 1.5, "× our dense step", speed("step-big-blocks")/speed("step-big-dense"))

	prune := all["prune"].SecondsPerRound
	rows = append(rows, row{work: "a global prune of big", bound: 3, unit: " ms", atMost: true, figures: []float64{1000 * prune}})
	atLeast("the same", 20, "× global_unstructured", all["prune-torch"].SecondsPerRound/prune)

	toTorch := func(preset string, c kernelbench.Result) float64 {
		return all["kernels-"+preset+"-torch"].SecondsByCase[c.Name] / c.Seconds
	}
	atLeast("gather backward", 1, "× PyTorch's", all.over(`^gather_grad/`, toTorch, presets...)...)
	atLeast("attention", 0.9, "× PyTorch's fused", all.over(`^attention/`, toTorch, presets...)...)
	atLeast("attention backward", 0.9, "× PyTorch's fused", all.over(`^attention_grad/`, toTorch, presets...)...)
	return rows
}
