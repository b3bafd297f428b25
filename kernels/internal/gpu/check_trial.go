//go:build cuda

package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/kerneltest"
)

// casesPerVariant bounds a variant's trial to the op's largest cases, which have several tiles and ragged
// edges. Any other kernel runs all the cases that reach it.
const casesPerVariant = 4

var (
	errCrashed   = errors.New("the fault has spoilt the GPU for this process")
	errOtherForm = errors.New("the case has no mask for the variant")
)

// A trial is a second device on the same GPU, on which cases run. Its buffers are pinned host memory, which a
// GPU can read and write, so it takes none of the memory that was planned.
type trial struct {
	recorder
	launchSet launchSet
	verdicts  map[kernelKey]verdict
}

// try runs cases that reach the launchSet's kernels, and returns the verdicts that they give.
func (d *device) try(p launchSet) (map[kernelKey]verdict, error) {
	second, err := openUnchecked(d.context.Device().Index, kernels.FP32, nil)
	if err != nil {
		return nil, err
	}
	second.chip = d.chip
	t := &trial{recorder: recorder{device: second}, launchSet: p, verdicts: map[kernelKey]verdict{}}
	return t.verdicts, cmp.Or(t.runCases(), second.Close())
}

func (t *trial) runCases() error {
	p := t.launchSet
	t.force(p.variant, 2)
	cases, err := t.casesFor(p)
	if err != nil {
		return err
	}
	reached, enough := map[kernelKey]launch{}, 0
	for i := 0; i < len(cases) && (p.variant.method == nil || enough < casesPerVariant); i++ {
		t.force(p.variant, 2-enough%2)
		err := t.run(cases[i])
		if errors.Is(err, errOtherForm) {
			continue
		}
		if err != nil {
			if cleared, err := t.blame(cases[i], err); !cleared {
				return err
			}
		}
		maps.Copy(reached, t.launched)
		enough += oneIf(p.isAmong(t.launched))
	}
	for _, l := range p.ownLaunches() {
		t.verdicts[kernelKeyOf(p.op, l)] = untested
	}
	for key := range reached {
		t.verdicts[key] = passed
	}
	return nil
}

// ownLaunches leaves out the kernel that joins split sums, which a product's variants share.
func (p launchSet) ownLaunches() []launch {
	if at := slices.IndexFunc(p.launches, launch.isVariant); at >= 0 {
		return p.launches[at : at+1]
	}
	return p.launches
}

func (p launchSet) isAmong(launched map[kernelKey]launch) bool {
	return slices.ContainsFunc(p.ownLaunches(), func(l launch) bool { return launched[kernelKeyOf(p.op, l)].kernel != "" })
}

func (t *trial) force(v variant, splits int) {
	t.forced = nil
	if v.method != nil {
		t.forced = &schedule{v, splits}
	}
}

// planCase plans a case's own op, with its survey first if it has one.
func (c chip) planCase(test kerneltest.Case) ([]*step, error) {
	op := test.Op(c)
	planned, err := c.plan(op, 0)
	if err != nil {
		return nil, err
	}
	steps := []*step{{plan: planned, op: op.Name(), costed: op}}
	if planned.survey != nil {
		steps = slices.Insert(steps, 0, &step{plan: &plan{launches: planned.survey.launches}, op: op.Name()})
	}
	return steps, nil
}

func noteLaunches(launched map[kernelKey]launch, steps []*step) {
	for _, s := range steps {
		for _, l := range s.launches {
			launched[kernelKeyOf(s.op, l)] = l
		}
	}
}

// casesFor lists the cases whose plans have one of the launchSet's kernels, from the largest down.
func (c chip) casesFor(p launchSet) ([]kerneltest.Case, error) {
	var cases []kerneltest.Case
	sizes := map[string]int64{}
	for _, test := range kerneltest.Cases(c, p.op) {
		steps, err := c.planCase(test)
		if err != nil {
			return nil, err
		}
		planned := map[kernelKey]launch{}
		noteLaunches(planned, steps)
		if p.isAmong(planned) {
			cases = append(cases, test)
			for _, operand := range kernels.Operands(steps[len(steps)-1].costed) {
				sizes[test.Name()] += operand.Tensor.Bytes()
			}
		}
	}
	slices.SortStableFunc(cases, func(a, b kerneltest.Case) int { return cmp.Compare(sizes[b.Name()], sizes[a.Name()]) })
	return cases, nil
}

func (t *trial) run(c kerneltest.Case) error {
	t.launched = map[kernelKey]launch{}
	return c.Check(t)
}

// blame finds the kernels at fault for a case that has failed, by running it again with another variant for its
// products. If that fails too, they are among those that both runs launched, and nothing can stand in for them.
// The launchSet is cleared if the fault lies with a variant that only looked at what its kernels had left.
func (t *trial) blame(c kerneltest.Case, failure error) (cleared bool, err error) {
	p, suspects := t.launchSet, t.launched
	if _, full := errors.AsType[*kernels.OutOfMemoryError](failure); full || len(suspects) == 0 {
		return false, fmt.Errorf("checking the kernels of %s on the %s: %w", p.op, t.title(), failure)
	}
	replaceable := p.variant.method != nil && p.isAmong(suspects)
	if t.Wait() != nil {
		reason := t.failureOf(suspects, failure)
		if !replaceable {
			return false, fmt.Errorf("%w; %w", reason, errCrashed)
		}
		t.markFailed(reason)
		return false, fmt.Errorf("%w; %w: run again, and %v will be left out", reason, errCrashed, p.variant)
	}
	control, found := t.control(suspects)
	if found {
		t.forced = &schedule{control, cmp.Or(t.forced, &schedule{}).splits}
	}
	switch {
	case !found:
	case t.run(c) != nil:
		again := slices.Collect(maps.Values(t.launched))
		maps.DeleteFunc(suspects, func(_ kernelKey, l launch) bool {
			return !slices.ContainsFunc(again, func(other launch) bool { return other.source == l.source })
		})
	case replaceable:
		maps.DeleteFunc(suspects, func(key kernelKey, _ launch) bool { return t.launched[key].kernel != "" })
		t.markFailed(t.failureOf(suspects, failure))
		return false, nil
	default:
		return true, nil
	}
	return false, fmt.Errorf("%w; please report this, and meanwhile try another precision or device", t.failureOf(suspects, failure))
}

// control finds a variant for any product, other than those among the launches, if they have one.
func (t *trial) control(launched map[kernelKey]launch) (variant, bool) {
	used := map[variant]bool{}
	for _, l := range launched {
		if l.isVariant() {
			used[l.use.variant] = true
		}
	}
	for _, v := range t.usableVariants() {
		if len(used) > 0 && !used[v] && v.form == denseForm && v.suits == nil && v.mostRows == 0 {
			return v, true
		}
	}
	return variant{}, false
}

func (t *trial) markFailed(reason error) {
	for _, l := range t.launchSet.ownLaunches() {
		t.verdicts[kernelKeyOf(t.launchSet.op, l)] = failedFor(reason)
	}
}

func (t *trial) failureOf(suspects map[kernelKey]launch, failure error) error {
	var names []string
	for _, l := range suspects {
		names = append(names, l.title())
	}
	slices.Sort(names)
	names = slices.Compact(names)
	who := "the kernel " + strings.Join(names, "")
	if len(names) > 1 {
		who = "one of the kernels " + strings.Join(names, ", ")
	}
	first, _, _ := strings.Cut(failure.Error(), "\n") // After a fault, every call repeats it.
	return fmt.Errorf("%s fails its check on the %s: %s", who, t.title(), first)
}

func (d *device) title() string {
	return fmt.Sprintf("%s (sm_%d, %v)", d.context.Device().Name, d.version, d.precision())
}

func (l launch) title() string {
	if l.isVariant() {
		return l.use.variant.String()
	}
	return l.kernel
}

func (l launch) isVariant() bool { return l.use.variant.method != nil }

func (t *trial) Alloc(bytes int64) (kernels.Buffer, error) { return t.allocPinned(bytes) }

// A recorder notes what its programs launch, which for masked weights is known only once they are packed.
type recorder struct {
	*device
	launched map[kernelKey]launch
}

func (r *recorder) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	compiled, err := r.device.Compile(ops, scratch)
	if err != nil {
		return nil, err
	}
	return recordedProgram{compiled.(*program), r}, nil
}

type recordedProgram struct {
	*program
	recorder *recorder
}

// Run ends a case early if no mask has taken the forced variant's form.
func (p recordedProgram) Run() error {
	err := p.program.Run()
	for _, s := range p.segments {
		noteLaunches(p.recorder.launched, s.steps)
	}
	forced := p.device.forced
	if err != nil || forced == nil || forced.form == denseForm {
		return err
	}
	for b := range p.buffers {
		for _, packed := range b.packings {
			if packed.form == forced.form {
				return nil
			}
		}
	}
	return errOtherForm
}
