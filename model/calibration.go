package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/decode"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/prune/calibrate"
	"github.com/espalier/espalier/train/data"
	"github.com/espalier/espalier/train/tokenizer"
)

// Calibration is the sample text from which [Prune] and [Shrink] learn what matters in a model. With the zero value, a
// language model writes its own.
type Calibration struct {
	// Text is a file: running text for a language model, and for any other model a sentence on each line. It may also
	// hold records, which for a translation model are pairs.
	Text string
	// Dataset, in place of Text, is text that has been loaded for this model, and has its own windows.
	Dataset *Dataset
	// DataOptions has by default the model's own prefix, and a Context of 512 tokens, or the model's if that is less.
	DataOptions
	// Windows is how many windows of running text to use, or as many tokens of sentences. By default it is from 32 to
	// 256, and follows the model's width.
	Windows int

	// Dir is a folder for unfinished work, from which the same call resumes. The result reads from it, so call
	// [calibrate.Discard] only once that has been saved. Without it, the changed matrices are held in memory.
	Dir        string
	OnProgress func(calibrate.Progress)
	OnNotice   func(string)
}

const (
	usualWindow    = 512
	heldOutWindows = 4 // on which the loss is measured
)

// A sample is a model's calibration text.
type sample struct {
	examples []nn.Example
	heldOut  []nn.Example // none for a model that has no loss
}

// A sampler finds a model's sample.
type sampler struct {
	Calibration
	model       *Model
	shape       family.Shape
	device      kernels.Device
	memoryLimit int64
	seed        uint64
}

func (c Calibration) notice(format string, args ...any) {
	if c.OnNotice != nil {
		c.OnNotice(fmt.Sprintf(format, args...))
	}
}

// usualWindows gives ten tokens for each input of the widest matrix. With fewer, the refit overfits the sample.
func usualWindows(shape family.Shape, context int) int {
	return min(max(10*shape.Hidden/context, 32), 256)
}

// resolved fills in the defaults.
func (c Calibration) resolved(m *Model) (Calibration, error) {
	shape, reading := m.Network.Shape(), c.DataOptions
	if shape.Task != family.Generate {
		reading.Context = 0 // It only counts the tokens.
	} else if err := m.CheckContext(c.Context); err != nil {
		return c, err
	}
	if c.Windows < 0 || c.Context < 0 {
		return c, fault.Input("the calibration text cannot be %d windows of %d tokens", c.Windows, c.Context)
	}
	if c.Dataset != nil && shape.Task == family.Generate {
		c.Context = c.Dataset.Source.Longest()["input"]
	}
	c.Context, c.Prefix = cmp.Or(c.Context, min(usualWindow, cmp.Or(shape.Context, usualWindow))), cmp.Or(c.Prefix, m.Prefix)
	c.Windows = cmp.Or(c.Windows, usualWindows(shape, c.Context))
	return c, reading.Check(shape.Task)
}

func (m *Model) sample(ctx context.Context, device kernels.Device, c Calibration, seed uint64, memoryLimit int64) (result sample, err error) {
	s := sampler{model: m, shape: m.Network.Shape(), device: device, memoryLimit: memoryLimit, seed: seed}
	if s.Calibration, err = c.resolved(m); err != nil {
		return result, err
	}
	if c.Text == "" && c.Dataset == nil && s.shape.Task != family.Generate {
		return result, fault.Input("%s is %s, and cannot write its own sample text: give some with --calibration FILE, "+
			"a sentence on each line. To prune without any, at a far greater loss, give --method magnitude", m.Path, s.shape.Task.Noun())
	}
	if s.Tokenizer, err = m.Tokenizer(); err != nil {
		return result, err
	}
	if result, err = s.find(ctx); err != nil {
		return result, err
	}
	if len(result.heldOut) == 0 {
		s.notice("the text leaves none to hold out, so the loss is measured on some that calibrates")
		result.heldOut = result.examples[:min(len(result.examples), max(heldOutWindows, len(result.examples)/8))]
	}
	tokens := 0
	for _, e := range result.examples {
		tokens += length(e)
	}
	s.notice("calibration: %d tokens in %d texts", tokens, len(result.examples))
	if wanted := s.Windows * s.Context; 2*tokens < wanted {
		s.notice("warning: that is far fewer than the %d tokens wanted; more text would keep more of the model", wanted)
	}
	if s.shape.Task == family.Classify {
		return s.label(ctx, result)
	}
	return result, nil
}

func (s sampler) find(ctx context.Context) (_ sample, err error) {
	format := cmp.Or(s.Format, data.FormatOf(s.Text), data.PlainText)
	switch {
	case s.Dataset != nil:
	case s.Text == "":
		return s.write(ctx)
	case s.shape.Task == family.Classify || s.shape.Task == family.Translate && format == data.PlainText:
		return s.readSentences(ctx)
	default:
		text := Data{Text: s.Text}
		if s.shape.Task == family.Translate {
			text = Data{Corpus: s.Text}
		}
		if s.Dataset, err = text.Load(s.shape, s.DataOptions); err != nil {
			return sample{}, err
		}
		defer func() { err = errors.Join(err, s.Dataset.Source.Close()) }()
	}
	if s.shape.Task == family.Generate {
		return s.spreadWindows(ctx)
	}
	var found sample
	var tokens int
	count, batch := s.Dataset.Source.Epoch(s.seed, 0, 1)
	for index := 0; index < count && tokens < s.wanted(); index++ {
		examples, err := batch(index)
		if err != nil {
			return sample{}, err
		}
		tokens = s.add(&found, tokens, examples...)
	}
	return found, nil
}

// wanted counts the tokens to calibrate on and to hold out.
func (s sampler) wanted() int { return (s.Windows + heldOutWindows) * s.Context }

// length is that of the input of an example, or of its source.
func length(e nn.Example) int { return len(e.Tokens["input"]) + len(e.Tokens["source"]) }

// add fills the examples, and then those that are held out. It returns the number of tokens so far.
func (s sampler) add(to *sample, tokens int, examples ...nn.Example) int {
	for _, e := range examples {
		if tokens < s.Windows*s.Context {
			to.examples = append(to.examples, e)
		} else {
			to.heldOut = append(to.heldOut, e)
		}
		tokens += length(e)
	}
	return tokens
}

// spreadWindows takes windows at even distances, and holds out some that lie between them.
func (s sampler) spreadWindows(ctx context.Context) (found sample, err error) {
	windows := s.Windows
	count, _ := s.Dataset.Source.Epoch(0, 0, s.Context)
	stride := max(1, (count-1)/windows) // The last window is short.
	heldOut := map[int64]bool{}
	for i := range heldOutWindows {
		if stride == 1 {
			heldOut[int64(windows+i)] = true
		} else {
			heldOut[int64(i*windows/heldOutWindows*stride+stride/2)] = true
		}
	}
	err = s.Dataset.eachBatch(ctx, func(examples []nn.Example) error {
		for _, e := range examples {
			if heldOut[e.ID] {
				found.heldOut = append(found.heldOut, e)
			} else if int(e.ID)%stride == 0 && int(e.ID)/stride < windows {
				found.examples = append(found.examples, e)
			}
		}
		return nil
	})
	slices.SortFunc(found.examples, func(a, b nn.Example) int { return cmp.Compare(a.ID, b.ID) })
	return found, err
}

// write has a language model write the text.
func (s sampler) write(ctx context.Context) (found sample, err error) {
	start, err := startToken(s.Tokenizer)
	if err != nil {
		return found, fmt.Errorf("%s: %w", s.model.Path, err)
	}
	s.notice("no text was given, so the model writes its own; --calibration FILE with text like yours keeps more")
	options := decode.SampleOptions{Count: s.Windows + heldOutWindows, Length: s.Context, Start: start, Seed: s.seed, MemoryLimit: s.memoryLimit}
	if s.OnProgress != nil {
		options.OnProgress = func(done, total int) { s.OnProgress(calibrate.Progress{Stage: "writing", Done: done, Total: total}) }
	}
	texts, err := decode.Sample(ctx, s.device, s.model.Network.(decode.Model), s.model.Weights, options)
	if refused, ok := errors.AsType[*kernels.OutOfMemoryError](err); ok {
		refused.Advice = []string{"text to calibrate on, with --calibration FILE: only to write its own must the whole model fit"}
	}
	tokens := 0
	for _, text := range texts {
		tokens = s.add(&found, tokens, nn.Example{Tokens: map[string][]int32{"input": slices.Concat([]int32{start}, text[:len(text)-1]), "target": text}})
	}
	return found, err
}

// startToken returns the one that comes before a document.
func startToken(text *tokenizer.Tokenizer) (int32, error) {
	if template := text.Template(nil); len(template) > 0 {
		return template[0], nil
	} else if end, found := text.End(); found {
		return end, nil
	}
	return 0, fault.Input("its tokenizer has no token to start a text with, so give one with --calibration FILE")
}

// readSentences reads text that has no labels or translations. A translation model supplies its own.
func (s sampler) readSentences(ctx context.Context) (found sample, err error) {
	const shortest = 4 // tokens
	if s.SourceField != "" || s.TargetField != "" {
		return found, fault.Input("%s is read as plain text, which has no fields: give it the extension of its format, or --format", s.Text)
	}
	texts, err := data.SampleTexts(s.Text, s.Format, s.TextField, s.wanted()/shortest+1, s.seed)
	if err != nil {
		return found, err
	}
	name, room := "source", cmp.Or(s.MaxLength, data.DefaultMaxLength)
	if s.shape.Task == family.Classify {
		name, room = "input", max(1, min(cmp.Or(s.MaxLength, s.shape.Context), s.shape.Context)-len(s.Tokenizer.Template(nil)))
	}
	for tokens := 0; len(texts) > 0 && tokens < s.wanted(); texts = texts[1:] {
		ids := s.Tokenizer.Encode(s.Prefix + texts[0])
		if len(ids) == 0 {
			continue
		}
		ids = ids[:min(len(ids), room)]
		if name == "input" {
			ids = s.Tokenizer.Template(ids)
		}
		tokens = s.add(&found, tokens, nn.Example{Tokens: map[string][]int32{name: ids}})
	}
	if len(found.examples) == 0 {
		return found, fault.Input("%s has no text", s.Text)
	} else if name == "source" {
		err = s.translate(ctx, slices.Concat(found.examples, found.heldOut), room)
	}
	return found, err
}

// translate gives each source the model's own translation, and both their end token.
func (s sampler) translate(ctx context.Context, examples []nn.Example, longest int) (err error) {
	s.notice("the text has no translations, so the model writes its own")
	translator, err := decode.New(s.device, s.model.Network.(decode.Model), s.model.Weights, decode.Options{MaxLength: longest, MemoryLimit: s.memoryLimit})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, translator.Close()) }()
	var sources [][]int32
	for _, e := range examples {
		sources = append(sources, e.Tokens["source"])
	}
	targets, err := translator.Translate(ctx, sources)
	for i, target := range targets {
		examples[i].Tokens["source"], examples[i].Tokens["target"] = append(sources[i], translator.End()), append(target, translator.End())
	}
	return err
}

// label gives the held-out texts the classifier's own labels, so that its loss says how far it has moved. The labels of
// the others play no part.
func (s sampler) label(ctx context.Context, found sample) (_ sample, err error) {
	labelled := func(e nn.Example, label int) nn.Example {
		return nn.Example{Tokens: map[string][]int32{"input": e.Tokens["input"], "label": {int32(label)}}}
	}
	var result sample
	for _, e := range found.examples {
		result.examples = append(result.examples, labelled(e, 0))
	}
	if len(s.shape.Labels) == 0 {
		return result, nil
	}
	var texts [][]int32
	longest := 0
	for _, e := range found.heldOut {
		texts, longest = append(texts, e.Tokens["input"]), max(longest, length(e))
	}
	classifier, err := decode.NewClassifier(s.device, s.model.Network.(family.Classifier), s.model.Weights, longest, s.memoryLimit)
	if err != nil {
		return result, err
	}
	all, err := classifier.LogProbabilities(ctx, texts)
	for i, scores := range all {
		result.heldOut = append(result.heldOut, labelled(found.heldOut[i], slices.Index(scores, slices.Max(scores))))
	}
	return result, errors.Join(err, classifier.Close())
}
