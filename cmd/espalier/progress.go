package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train"
)

// progress shows a run: as a bar on a terminal, and as plain lines in a log.
type progress struct {
	to    io.Writer
	guard sync.Mutex               // a signal's notice comes from another goroutine
	bar   *progressbar.ProgressBar // only on a terminal, between start and close
	first int                      // the step from which the bar counts
	tenth int                      // of calibration's stage, at the last line
}

func newProgress(to io.Writer) *progress { return &progress{to: to} }

// Errors in drawing are dropped here and below: a lost terminal is no reason to end a run.
func (p *progress) start(step, steps int) {
	p.guard.Lock()
	defer p.guard.Unlock()
	if step >= steps || !show.IsTerminal(p.to) {
		return
	}
	p.first = step
	p.bar = p.newBar(steps - step)
}

func (p *progress) newBar(length int) *progressbar.ProgressBar {
	return progressbar.NewOptions(length, progressbar.OptionSetWriter(p.to), progressbar.OptionFullWidth(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// calibration has a bar for each stage, or in a log a line for each tenth.
func (p *progress) calibration(c calibrate.Progress) {
	p.guard.Lock()
	defer p.guard.Unlock()
	text := strings.TrimSpace(fmt.Sprintf("%s %d/%d  %s", c.Stage, c.Done, c.Total, c.Sublayer))
	if !show.IsTerminal(p.to) {
		if tenth := 10 * c.Done / c.Total; tenth != p.tenth {
			p.tenth = tenth % 10
			p.print(text)
		}
		return
	}
	if p.bar == nil {
		p.bar = p.newBar(c.Total)
	}
	p.bar.Describe(text)
	_ = p.bar.Set(c.Done)
	if c.Done == c.Total {
		p.bar = nil
	}
}

func (p *progress) step(s train.Progress) {
	p.guard.Lock()
	defer p.guard.Unlock()
	if m := s.Metrics; m != nil && (p.bar == nil || m.ValidLoss != nil || s.Step == s.Steps) {
		line := fmt.Sprintf("step %d/%d  epoch %d  loss %.3f  ppl %.2f  lr %.2e  gnorm %.2f  wps %.0f  sparsity %s",
			s.Step, s.Steps, m.Epoch, m.Loss, m.Perplexity, m.Rate, m.GradNorm, m.TokensPerSecond, show.Percent(m.Sparsity))
		if m.ValidLoss != nil {
			line += fmt.Sprintf("  valid_loss %.3f", *m.ValidLoss)
		}
		for _, name := range slices.Sorted(maps.Keys(m.Scores)) {
			line += fmt.Sprintf("  valid_%s %.2f", name, m.Scores[name])
		}
		p.print(line)
	}
	if p.bar != nil {
		p.bar.Describe(fmt.Sprintf("step %d/%d  loss %.2f  sparsity %s", s.Step, s.Steps, s.Loss, show.Percent(s.Sparsity)))
		if p.bar.GetMax() != s.Steps-p.first { // A run of many epochs corrects its length.
			p.bar.ChangeMax(s.Steps - p.first)
		}
		_ = p.bar.Set(s.Step - p.first)
	}
}

func (p *progress) prune(event prune.Event) {
	p.guard.Lock()
	defer p.guard.Unlock()
	if p.bar == nil || event.Rewound {
		line := fmt.Sprintf("step %d: pruned %s weights, scope %s, sparsity %s",
			event.Step, show.Count(event.Count), event.Scope, show.Percent(event.Sparsity))
		if event.Step == 0 && event.Count == 0 {
			line = "step 0: starting at sparsity " + show.Percent(event.Sparsity)
		}
		if event.Regrown > 0 {
			line += "; regrew " + show.Count(event.Regrown)
		}
		if event.Rewound {
			line += "; rewound"
		}
		p.print(line)
	}
	if event.Note != "" {
		p.print(fmt.Sprintf("warning: step %d: %s", event.Step, event.Note))
	}
	if len(event.Emptied) > 0 {
		p.print(fmt.Sprintf("warning: step %d pruned the last weight of %s", event.Step, strings.Join(event.Emptied, ", ")))
	}
}

func (p *progress) notice(text string) {
	p.guard.Lock()
	defer p.guard.Unlock()
	p.print(text)
}

// print puts a line above the bar.
func (p *progress) print(line string) {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	show.Line(p.to, "%s", line)
}

func (p *progress) close() {
	p.guard.Lock()
	defer p.guard.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
