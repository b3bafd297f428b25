package train

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
)

// describe returns what a saved file says of a model.
func describe(model Model) (archive.Model, error) {
	for _, p := range model.Parameters().All() {
		if archive.Reserved(p.Name()) {
			return archive.Model{}, fault.Input("a parameter is named %q, which has another meaning in a checkpoint: rename it", p.Name())
		}
	}
	described, ok := model.(interface{ Describe() (string, any) })
	if !ok {
		return archive.Model{}, nil
	}
	kind, config := described.Describe()
	text, err := json.Marshal(config)
	if err != nil {
		return archive.Model{}, fmt.Errorf("describing the model: %w", err)
	}
	return archive.Model{Kind: kind, Config: text}, nil
}

// settings lists, by name, all that must stay the same for a run to go on.
func settings(model Model, described archive.Model, source Source, c Config) map[string]string {
	shapes, frozen := sha256.New(), []string{}
	for _, p := range model.Parameters().All() {
		fmt.Fprintln(shapes, p.Name(), p.Shape())
		if p.Frozen() {
			frozen = append(frozen, p.Name())
		}
	}
	all := map[string]string{
		"model shapes": fmt.Sprintf("%.8x", shapes.Sum(nil)), "corpus": source.Fingerprint(),
		"seed": fmt.Sprint(c.Seed), "batch tokens": fmt.Sprint(c.BatchTokens),
		"learning rate": fmt.Sprint(c.Rate), "warm-up": fmt.Sprint(max(c.Warmup, 0)), "clip": fmt.Sprint(max(c.Clip, 0)),
		"cool-down": fmt.Sprint(c.Cooldown),
	}
	if c.Decay != InverseSqrt {
		all["rate decay"] = string(c.Decay)
	}
	if len(frozen) > 0 {
		all["frozen parameters"] = fmt.Sprintf("%q", frozen)
	}
	maps.Copy(all, modelSettings(described))
	optimizer := reflect.Indirect(reflect.ValueOf(c.Optimizer))
	all["optimizer"] = optimizer.Type().Name()
	for field, value := range optimizer.Fields() {
		all["optimizer "+field.Name] = fmt.Sprint(value)
	}
	for name, value := range c.Prune.Settings() {
		all["pruning "+name] = value
	}
	return all
}

func modelSettings(described archive.Model) map[string]string {
	all := map[string]string{"model": described.Kind}
	var config map[string]json.RawMessage
	if json.Unmarshal(described.Config, &config) != nil {
		all["model config"] = string(described.Config)
	}
	for name, value := range config {
		all["model "+name] = string(value)
	}
	return all
}

// usualSettings has the values for which a setting's zero stands.
var usualSettings = map[string]string{"optimizer Beta1": "0.9", "optimizer Beta2": "0.98", "optimizer Epsilon": "1e-08"}

// differences has a line for each setting that has changed. One that is absent counts as zero, so a
// setting that a later release adds does not shut old runs out.
func differences(stored, now map[string]string) []string {
	return formatDifferences("%s: was %s, now %s", stored, now)
}

// formatDifferences is differences with a given format, which takes a setting's name and its two values.
func formatDifferences(format string, stored, now map[string]string) (lines []string) {
	all := maps.Clone(now)
	maps.Copy(all, stored)
	unset := func(name, value string) bool {
		return value == "" || value == "0" || value == "false" || value == usualSettings[name]
	}
	show := func(value string) string {
		if value == "" {
			return "not set"
		}
		return value
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if was, is := stored[name], now[name]; was != is && (!unset(name, was) || !unset(name, is)) {
			lines = append(lines, fmt.Sprintf(format, name, show(was), show(is)))
		}
	}
	return lines
}

// sameSettings refuses settings that differ from a checkpoint's.
func sameSettings(dir string, stored, now map[string]string) error {
	if stored["pruning include"] == "" && now["pruning include"] == "*" { // Both mean all matrices.
		delete(now, "pruning include")
	}
	changed := differences(stored, now)
	if len(changed) == 0 {
		return nil
	}
	if stored["corpus"] != now["corpus"] {
		changed = append(changed, "(the corpus is the text as it was tokenised and cut to the maximum length)")
	}
	return fault.Input("%s holds a run with other settings:\n  %s\nRestore them to resume it, or use another directory.",
		dir, strings.Join(changed, "\n  "))
}

// sharedSettings lists what must be the same on all ranks: what a resume checks, and all else that decides
// when they meet or how they update.
func (t *Trainer) sharedSettings() map[string]string {
	c, info := t.config, t.device.Info()
	all := map[string]string{
		"steps": fmt.Sprint(c.Steps), "steps between logs": fmt.Sprint(c.LogEvery), "steps between saves": fmt.Sprint(c.SaveEvery),
		"steps between validations": fmt.Sprint(c.ValidEvery), "patience": fmt.Sprint(c.Patience),
		"scorers": strings.Join(slices.Sorted(maps.Keys(c.Scorers)), " "),
		"device":  info.Kind, "precision": info.Precision.String(),
	}
	if info.Kind == "cpu" {
		all["kernels"] = info.Kernels // their width decides the order of the sum in the gradient's norm
	}
	if c.Valid != nil {
		all["validation data"] = c.Valid.Fingerprint()
	}
	maps.Copy(all, t.state.Settings)
	return all
}
