package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/espalier/espalier/cmd/espalier/internal/runlog"
	"github.com/espalier/espalier/internal/lines"
)

// An EvalSet is text on which each finished model is scored.
type EvalSet struct {
	Name           string // "valid" or "test"
	Source, Target string // the files for BLEU; or else
	Text           string // the file for perplexity or accuracy
	Format         string // that file's, if it is not left to its extension
}

// score fills in the figures of a trained run.
func (s *Sweep) score(ctx context.Context, record *Record, threads int) (outcome string, err error) {
	dir := s.folder(record)
	if !s.KeepCheckpoints {
		if err := os.RemoveAll(filepath.Join(dir, checkpointFolder)); err != nil {
			return "", err
		}
	}
	figures := map[string]float64{}
	if record.hasLog() {
		if figures, err = lastFigures(dir); err != nil {
			return "", err
		}
	}
	for _, set := range s.EvalSets {
		measure := s.bleu
		if set.Text != "" {
			measure = s.evaluate
		}
		kind, figure, err := measure(ctx, dir, set, threads)
		if err != nil {
			return "", err
		}
		figures[set.Name+"_"+kind] = figure
	}
	for _, column := range columns {
		if figure, found := figures[column.Key]; found && column.Key != seconds {
			outcome += fmt.Sprintf("; %s %s", column.Heading, column.Format(Spread{Mean: figure}))
		}
	}
	record.Figures, record.Scoring = figures, s.Scoring
	return outcome, record.save(s.Dir)
}

// lastFigures returns those of the last line of a run's metrics.
func lastFigures(dir string) (map[string]float64, error) {
	log, err := runlog.Read(dir)
	if err != nil {
		return nil, err
	}
	if len(log.Lines) == 0 {
		return nil, fmt.Errorf("%s is empty: remove its folder to make the run again", filepath.Join(dir, runlog.Name))
	}
	figures := map[string]float64{}
	for key, name := range map[string]string{"valid_loss": validLoss, "sparsity": measuredSparsity, "wall": seconds} {
		if figure, found := log.Lines[len(log.Lines)-1][key]; found && !math.IsNaN(figure) {
			figures[name] = figure
		}
	}
	return figures, nil
}

func (s *Sweep) bleu(ctx context.Context, dir string, set EvalSet, threads int) (kind string, figure float64, err error) {
	sources, err := lines.ReadFile(set.Source)
	if err != nil {
		return "", 0, err
	}
	translations, err := s.call(ctx, dir, []byte(strings.Join(sources, "\n")+"\n"),
		slices.Concat([]string{"translate", flag("threads", threads)}, s.TranslateFlags, []string{"--", dir})...)
	if err != nil {
		return "", 0, err
	}
	if err := replace(filepath.Join(dir, set.Name+".out"), translations); err != nil {
		return "", 0, err
	}
	output, err := s.call(ctx, dir, translations, "score", "--json", "--", set.Target)
	if err != nil {
		return "", 0, err
	}
	figure, err = member(output, "bleu")
	return "bleu", figure, err
}

func (s *Sweep) evaluate(ctx context.Context, dir string, set EvalSet, threads int) (kind string, figure float64, err error) {
	arguments := []string{"eval", "--json", flag("threads", threads), flag("text", set.Text)}
	if set.Format != "" {
		arguments = append(arguments, flag("format", set.Format))
	}
	output, err := s.call(ctx, dir, nil, slices.Concat(arguments, s.EvalFlags, []string{"--", dir})...)
	if err != nil {
		return "", 0, err
	}
	if accuracy, absent := member(output, "accuracy"); absent == nil {
		return "accuracy", accuracy, nil
	}
	figure, err = member(output, "perplexity")
	return "ppl", figure, err
}

// member returns a figure from a command's JSON.
func member(output []byte, key string) (float64, error) {
	var members map[string]any
	err := json.Unmarshal(output, &members)
	figure, found := members[key].(float64)
	if err == nil && !found {
		err = fmt.Errorf("the model has no finite %s", key)
	}
	return figure, err
}
