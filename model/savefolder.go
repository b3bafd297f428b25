package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/output"
	"github.com/espalier/espalier/internal/rundir"
	"github.com/espalier/espalier/nn/family"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/checkpoint"
)

// keyFolder is the metadata key that marks the weights of a folder that espalier wrote. It holds, as JSON, a digest
// of each of the other files.
const keyFolder = "espalier.folder"

func digest(content []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(content)) }

// ownFiles lists the files of a folder that espalier wrote, and that are still as it left them.
func ownFiles(dir string) (names []string) {
	file, err := safetensors.Open(filepath.Join(dir, weightsFile))
	if err != nil {
		return nil
	}
	_ = file.Close() // It was only read.
	var digests map[string]string
	if json.Unmarshal([]byte(file.Metadata()[keyFolder]), &digests) != nil {
		return nil
	}
	for _, name := range companions {
		if content, err := os.ReadFile(filepath.Join(dir, name)); err == nil && digest(content) == digests[name] {
			names = append(names, name)
		}
	}
	return append(names, weightsFile)
}

// modelFiles lists the files of a folder that make up a model, all of which a new one replaces.
func modelFiles(dir string) []string {
	names := append(slices.Clone(companions), weightsFile, indexFile)
	if index, err := os.ReadFile(filepath.Join(dir, indexFile)); err == nil {
		shards, _ := shardNames(index) // A damaged index names none.
		names = append(names, shards...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !exists(filepath.Join(dir, name)) })
}

func (m *Model) checkFolder(dir string, options SaveOptions, rule output.Rule) error {
	if m.Network == nil || !OfHuggingFace(m.Network) {
		return fault.Input("%s is not a model that transformers knows, so it cannot be saved as a folder: the output's name, %s, must end in .safetensors",
			m.Path, dir)
	}
	if options.Layout == checkpoint.Pairs {
		return fault.Input("a folder for transformers has plain weights: leave out --pairs, or name a .safetensors file")
	}
	entries, err := output.Entries(dir)
	switch own := ownFiles(dir); {
	case err != nil || len(entries) == 0 || rule.Overwrite:
		return err
	case rundir.IsRun(dir):
		return output.Refusal("%s holds a run, whose model would be lost", dir)
	case rule.Names(dir):
	case own == nil:
		return output.Refusal("%s is not empty (it has %s), and espalier did not write it", dir, entries[0])
	default:
		for _, name := range modelFiles(dir) {
			if !slices.Contains(own, name) {
				return output.Refusal("%s has been changed since espalier wrote the folder, and would be lost", filepath.Join(dir, name))
			}
		}
	}
	return nil
}

func (m *Model) saveFolder(ctx context.Context, dir string, options SaveOptions) error {
	contents, err := m.folderFiles(cmp.Or(options.DType, m.DType, safetensors.F32))
	if err != nil {
		return err
	}
	digests := map[string]string{}
	for name, content := range contents {
		digests[name] = digest(content)
	}
	mark, err := json.Marshal(digests)
	if err != nil {
		return err
	}
	files := []output.File{{Name: weightsFile, Write: func(w io.Writer) error {
		return safetensors.Write(w, map[string]string{"format": "pt", keyFolder: string(mark)}, archive.Aligned(m.folderTensors(options.DType)))
	}}}
	// The config comes last, so that nothing takes an unfinished folder for a model.
	for _, name := range slices.Backward(companions) {
		if content := contents[name]; content != nil {
			files = append(files, output.File{Name: name, Write: output.Bytes(content)})
		}
	}
	stale := slices.DeleteFunc(modelFiles(dir), func(name string) bool { return name == weightsFile || contents[name] != nil })
	return output.WriteFolder(ctx, dir, files, stale)
}

// folderTensors lists the tensors as they lay in the folder that the model was read from, or else as transformers saves them.
func (m *Model) folderTensors(dtype safetensors.DType) (tensors []safetensors.Tensor) {
	if m.folder != nil {
		for _, c := range m.folder.tensors {
			if c.parts == nil {
				tensors = append(tensors, m.folder.file.Stored(c.Name))
			} else {
				tensors = append(tensors, c.join(m.Weights, dtype))
			}
		}
		return tensors
	}
	dtype = cmp.Or(dtype, m.DType, safetensors.F32)
	for _, c := range usualLayout(familyOfKind(m.Kind), m.Network) {
		tensors = append(tensors, c.join(m.Weights, dtype))
	}
	for _, info := range m.Weights.Tensors() {
		if !archive.Reserved(info.Name) && m.Network.Parameters().Find(info.Name) == nil { // of a head that the model does not use
			tensors = append(tensors, archive.Converted(m.Weights, info.Name, dtype))
		}
	}
	return tensors
}

var dtypeNames = map[safetensors.DType]string{
	safetensors.F64: "float64", safetensors.F32: "float32", safetensors.F16: "float16", safetensors.BF16: "bfloat16",
}

// folderFiles returns all but the weights. What the model came with goes back byte for byte, but for the keys of
// config.json that no longer hold.
func (m *Model) folderFiles(dtype safetensors.DType) (map[string][]byte, error) {
	f, files := familyOfKind(m.Kind), map[string][]byte{}
	maps.Copy(files, m.Files)
	config, before := map[string]json.RawMessage{}, map[string]any{}
	changes := f.Export(m.Network)
	// A model that was trained from scratch has no config.json, or that of the model whose tokenizer it took.
	if theirs, original, _ := importConfig(jsonText(files[configFile])); theirs == f && original != nil {
		if err := json.Unmarshal(jsonText(files[configFile]), &config); err != nil {
			return nil, err
		}
		before = f.Export(original)
	} else if err := m.addTokenSettings(f, changes, files); err != nil {
		return nil, err
	}
	for _, key := range []string{"dtype", "torch_dtype"} {
		if stored := config[key]; stored != nil || key == "dtype" && config["torch_dtype"] == nil && dtype != cmp.Or(m.DType, safetensors.F32) {
			before[key], changes[key] = stored, dtypeNames[dtype]
		}
	}
	changed := false
	for key, value := range changes {
		was, wasErr := json.Marshal(before[key])
		now, nowErr := json.Marshal(value)
		if err := errors.Join(wasErr, nowErr); err != nil {
			return nil, err
		}
		if !bytes.Equal(was, now) {
			config[key], changed = now, true
		}
	}
	var err error
	if changed {
		files[configFile], err = indented(config)
	}
	return files, err
}

// addTokenSettings adds what transformers must be told of a model that espalier trained from scratch.
func (m *Model) addTokenSettings(f *family.Family, config map[string]any, files map[string][]byte) error {
	config["model_type"] = f.Types[0]
	text, err := m.Tokenizer()
	if err != nil {
		return err
	}
	settings := map[string]any{"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": m.Network.Shape().Context}
	if end, ok := text.End(); ok {
		config["bos_token_id"], config["eos_token_id"] = end, end
		settings["bos_token"], settings["eos_token"] = text.Decode([]int32{end}), text.Decode([]int32{end})
	}
	if text.HasReservedIDs() { // Text that spells the end token stays text.
		settings["bos_token"], settings["eos_token"], settings["split_special_tokens"] = nil, "</s>", true
	}
	const settingsFile = "tokenizer_config.json"
	if files[settingsFile] == nil {
		files[settingsFile], err = indented(settings)
	}
	return err
}

func indented(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return text.Bytes(), err
}
