package train

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/espalier/espalier/prune"
)

// Progress is what one update did. On a GPU it may be reported while the next is running.
type Progress struct {
	Step, Steps int // from 1, and of how many
	Epoch       int // from 1
	Tokens      int64
	Loss        float64 // the mean for a token
	GradNorm    float64 // before clipping
	Rate        float64
	Sparsity    float64
	Skipped     bool     // its gradient was not finite, so it changed nothing
	LossScale   float64  // in fp16; else 0
	Overflowed  bool     // it changed nothing because a value did not fit fp16, which is routine, and is not Skipped
	Metrics     *Metrics // the line that was logged, if this step has one
}

// Metrics is one line of metrics.jsonl: means over the updates since the line before. Losses are in
// nats. A figure that could not be measured is NaN, and null in JSON.
type Metrics struct {
	Step             int           `json:"step"`
	Epoch            int           `json:"epoch"`
	Wall             float64       `json:"wall"` // seconds of training, over all restarts
	Loss             float64       `json:"loss"`
	NLL              float64       `json:"nll_loss"`
	Perplexity       float64       `json:"ppl"`
	TokensPerSecond  float64       `json:"wps"`
	UpdatesPerSecond float64       `json:"ups"`
	TokensPerBatch   float64       `json:"wpb"`
	ExamplesPerBatch float64       `json:"bsz"`
	Rate             float64       `json:"lr"`
	GradNorm         float64       `json:"gnorm"`
	Sparsity         float64       `json:"sparsity"`
	DeviceBytes      int64         `json:"device_bytes"`
	Skipped          int           `json:"skipped"`              // updates in the whole run so far
	LossScale        float64       `json:"loss_scale,omitempty"` // in fp16
	Overflows        int           `json:"overflows,omitempty"`  // updates in the whole run so far
	Ranks            int           `json:"ranks,omitempty"`      // where there are several
	SentBytes        float64       `json:"sent_bytes,omitempty"` // of gradients that a rank gave to be summed, for one update
	ValidLoss        *float64      `json:"valid_loss,omitempty"`
	ValidNLL         *float64      `json:"valid_nll_loss,omitempty"`
	Prunes           []prune.Event `json:"prunes,omitempty"`
	// Scores has the figure of each [Scorer]. In JSON it is a member named valid_NAME.
	Scores map[string]float64 `json:"-"`
}

// MarshalJSON writes null for a figure that is not finite, which JSON has no number for.
func (m Metrics) MarshalJSON() ([]byte, error) {
	var members []string
	var errs []error
	add := func(name string, value reflect.Value) {
		var member any
		if figure := reflect.Indirect(value); !figure.CanFloat() || finite(figure.Float()) {
			member = value.Interface()
		}
		text, err := json.Marshal(map[string]any{name: member})
		errs = append(errs, err)
		if err == nil {
			members = append(members, string(text[1:len(text)-1]))
		}
	}
	for field, value := range reflect.ValueOf(m).Fields() {
		if name, optional := strings.CutSuffix(field.Tag.Get("json"), ",omitempty"); name != "-" && (!optional || !value.IsZero()) {
			add(name, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Scores)) {
		add("valid_"+name, reflect.ValueOf(m.Scores[name]))
	}
	return []byte("{" + strings.Join(members, ",") + "}"), errors.Join(errs...)
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// A stopwatch measures a run's speed. It is no part of a checkpoint.
type stopwatch struct {
	wall    float64 // seconds, up to lap
	lap     time.Time
	updates int // since lap
	tokens  int64
	sent    int64 // bytes
}

// metrics sums up the window that ends with an update, and starts the next.
func (t *Trainer) metrics(last Progress) (*Metrics, error) {
	memory, err := t.device.Memory()
	if err != nil {
		return nil, err
	}
	w, now := t.state.Window, time.Now()
	seconds, updates, tokens := now.Sub(t.watch.lap).Seconds(), float64(w.Updates), float64(w.Tokens)
	m := &Metrics{
		Step: last.Step, Epoch: last.Epoch, Wall: t.watch.wall + seconds,
		Loss: w.Loss / tokens, NLL: w.NLL / tokens, Perplexity: math.Exp(w.NLL / tokens),
		TokensPerSecond: float64(t.watch.tokens) / seconds, UpdatesPerSecond: float64(t.watch.updates) / seconds,
		TokensPerBatch: tokens / updates, ExamplesPerBatch: float64(w.Examples) / updates,
		Rate: last.Rate, GradNorm: w.Norm / float64(w.Updates-w.Overflows), Sparsity: last.Sparsity, DeviceBytes: memory.InUse,
		Skipped: t.state.Skipped, LossScale: last.LossScale, Overflows: t.state.Overflows, Prunes: w.Prunes,
	}
	if size := t.ranks.size(); size > 1 {
		m.Ranks, m.SentBytes = size, float64(t.watch.sent)/float64(t.watch.updates)
	}
	t.state.Window, t.watch = window{}, stopwatch{wall: m.Wall, lap: now}
	return m, nil
}
