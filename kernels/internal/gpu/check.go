//go:build cuda

package gpu

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/kerneltest"
)

// checkVariable turns the check off when it is 0.
const checkVariable = "ESPALIER_CHECK_KERNELS"

// A checker holds each kernel to the conformance suite before a device first uses it.
type checker struct {
	device   *device
	verdicts map[kernelKey]verdict
	operand  kernels.DType // that the verdicts are for
	// afresh is set if earlier processes' verdicts do not count.
	afresh bool
}

// A kernelKey names what gets a verdict: a compiled kernel, as one op uses it.
type kernelKey struct{ op, module, kernel string }

func kernelKeyOf(op string, l launch) kernelKey { return kernelKey{op, l.module(), l.kernel} }

// A launchSet is the launches that an op may make, with the variant that leads to them, if any.
type launchSet struct {
	op       string
	variant  variant
	launches []launch
}

// newChecker returns nil if kernels are not to be checked.
func newChecker(d *device) *checker {
	if os.Getenv(checkVariable) == "0" {
		return nil
	}
	if strings.HasPrefix(d.Info().Name, "Simulated") && os.Getenv("ESPALIER_SIM_DRY") == "1" {
		d.warn("the kernels are used unchecked, since this dry run on the simulator runs none")
		return nil
	}
	return &checker{device: d, verdicts: map[kernelKey]verdict{}, operand: d.operand}
}

// Check holds every kernel that a device from [Open] may use to the conformance suite, whatever earlier
// processes found, and returns how many it tried. Its error lists all that failed.
func Check(dev kernels.Device) (tried int, err error) {
	return dev.(*device).checkOps(kerneltest.OpNames())
}

func (d *device) checkOps(names []string) (tried int, err error) {
	c := &checker{device: d, verdicts: map[kernelKey]verdict{}, operand: d.operand, afresh: true}
	var failures []error
	defer func(usual func(string)) { d.warn = usual }(d.warn)
	d.warn = func(warning string) { failures = append(failures, errors.New(warning)) }
	for _, name := range names {
		err := c.checkOp(name)
		failures = append(failures, err)
		if errors.Is(err, errCrashed) {
			break
		}
	}
	return len(c.verdicts), errors.Join(failures...)
}

func (c *checker) checkOp(name string) error {
	var steps []*step
	for _, test := range kerneltest.Cases(c.device, name) {
		planned, err := c.device.planCase(test)
		if err != nil {
			return err
		}
		steps = append(steps, planned...)
	}
	return c.check(steps)
}

// check comes to a verdict on each kernel that the steps launch, or may launch once their masks have
// changed. It drops a wrong variant or form, which others can stand in for, and fails on any other kernel.
func (c *checker) check(steps []*step) error {
	d := c.device
	if c.operand != d.operand {
		c.operand, c.verdicts = d.operand, map[kernelKey]verdict{}
	}
	var (
		launchSets []launchSet
		launches   []launch
	)
	for _, s := range steps {
		for _, p := range d.launchSets(s) {
			p.launches = slices.DeleteFunc(p.launches, func(l launch) bool { return c.verdicts[kernelKeyOf(p.op, l)] == passed })
			if len(p.launches) > 0 {
				launchSets, launches = append(launchSets, p), append(launches, p.launches...)
			}
		}
	}
	if err := d.load(launches); err != nil {
		return err
	}
	for _, p := range launchSets {
		if err := c.judge(p); err != nil {
			return err
		}
		for _, l := range p.launches {
			if err := c.applyVerdict(p, l); err != nil {
				return err
			}
		}
	}
	return nil
}

// launchSets lists what a step may launch: under each variant that its masks may call for, and as it is planned
// now. A user's own kernel is left out, since no case knows what it should give.
func (c chip) launchSets(s *step) []launchSet {
	var launchSets []launchSet
	planned := slices.DeleteFunc(slices.Clone(s.launches), func(l launch) bool { return l.text != "" })
	for _, v := range c.usableVariants() {
		if !s.readsMasks && !slices.ContainsFunc(planned, func(l launch) bool { return l.use.variant == v }) {
			continue
		}
		assumed := &plan{chip: c, assumesForms: true}
		assumed.forced, assumed.dropped = &schedule{v, 2}, nil
		assumed.adapt(s.again)
		uses := slices.IndexFunc(assumed.launches, launch.isVariant)
		switch {
		case uses >= 0 && assumed.launches[uses].use.variant == v:
			launchSets = append(launchSets, launchSet{s.op, v, assumed.launches})
		case uses < 0 && v.form != denseForm:
			// Of an op that packs weights, the kernels that write this form.
			launchSets = append(launchSets, launchSet{s.op, v, c.beyondDense(s, assumed.launches)})
		}
	}
	planned = slices.DeleteFunc(planned, launch.isVariant)
	return append(launchSets, launchSet{op: s.op, launches: planned})
}

// beyondDense leaves out the kernels that a step launches with dense weights too.
func (c chip) beyondDense(s *step, launches []launch) []launch {
	dense := &plan{chip: c, assumesForms: true}
	dense.adapt(s.again)
	return slices.DeleteFunc(launches, func(l launch) bool {
		return slices.ContainsFunc(dense.launches, func(other launch) bool { return kernelKeyOf("", l) == kernelKeyOf("", other) })
	})
}

// judge gives a verdict to the launchSet's kernels that have none: an earlier process's, or that of a trial.
func (c *checker) judge(p launchSet) error {
	undecided := func() (launches []launch) {
		for _, l := range p.launches {
			if c.verdicts[kernelKeyOf(p.op, l)] == "" {
				launches = append(launches, l)
			}
		}
		return launches
	}
	if len(undecided()) == 0 {
		return nil
	}
	// A fault of earlier work must not be blamed on these kernels. Nor may a sum be left: the trial would wait
	// for it with the lock held, and so for a rank that may be waiting for the lock.
	if err := c.device.Wait(); err != nil {
		return err
	}
	store := c.device.lockVerdicts(p.op)
	defer store.unlock()
	for _, l := range undecided() {
		if c.afresh {
			store.remove(l)
		}
		c.verdicts[kernelKeyOf(p.op, l)] = store.read(l)
	}
	if len(undecided()) == 0 {
		return nil
	}
	found, err := c.device.try(launchSet{p.op, p.variant, undecided()})
	for _, l := range undecided() {
		c.verdicts[kernelKeyOf(p.op, l)] = found[kernelKeyOf(p.op, l)]
		store.write(l, found[kernelKeyOf(p.op, l)])
	}
	return err
}

// applyVerdict gives up the variant or form of a launch that has failed its check. If there is neither, it fails.
func (c *checker) applyVerdict(p launchSet, l launch) error {
	d, key := c.device, kernelKeyOf(p.op, l)
	if c.verdicts[key] == untested {
		c.verdicts[key] = passed // The user is told once.
		d.warn(fmt.Sprintf("the kernel %s is used unchecked, since no case of the op %s runs it", l.title(), p.op))
	}
	reason, failed := c.verdicts[key].failure()
	var lost string
	switch {
	case !failed:
		return nil
	case p.variant.method == nil:
		return errors.New(reason)
	case l.isVariant() && !d.dropped[l.use]:
		d.dropped[l.use], lost = true, fmt.Sprintf("it for %v", l.use.kind)
	case !l.isVariant() && !d.droppedForms[p.variant.form]:
		d.droppedForms[p.variant.form], lost = true, "the form of weights that it writes"
	default:
		return nil
	}
	d.choices++
	d.warn(fmt.Sprintf("%s; going on without %s; to check it again, run `espalier doctor --check`", reason, lost))
	return nil
}
