package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/tokenizer"
)

// The files of a Hugging Face folder.
const (
	configFile     = "config.json"
	generationFile = "generation_config.json"
	weightsFile    = "model.safetensors"
	indexFile      = "model.safetensors.index.json"
)

// companions are the files that a model carries through runs and exports.
var companions = slices.Concat([]string{configFile, generationFile}, tokenizer.FileNames)

// A folder is a Hugging Face model's files, on the disk or on the hub.
type folder struct {
	name string
	// path returns that of one of the files, or an error that wraps [fs.ErrNotExist].
	path func(ctx context.Context, file string) (string, error)
}

func localFolder(dir string) folder {
	return folder{dir, func(_ context.Context, file string) (string, error) {
		path := filepath.Join(dir, file)
		if _, err := os.Stat(path); err != nil {
			return "", fault.Input("%w", err)
		}
		return path, nil
	}}
}

func (f folder) read(ctx context.Context, file string) ([]byte, error) {
	path, err := f.path(ctx, file)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Input("%w", err)
	}
	return content, nil
}

// jsonText turns a file into UTF-8 without a byte order mark.
func jsonText(content []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // The JSON parser names what is wrong.
	return text
}

func openFolder(ctx context.Context, f folder, options Options) (*Model, error) {
	config, err := f.read(ctx, configFile)
	if err != nil {
		return nil, err
	}
	modelFamily, network, err := importConfig(jsonText(config))
	if err != nil {
		return nil, fault.Input("%s of %s: %w", configFile, f.name, err)
	}
	m := newModel(&checkpoint.Model{Path: f.name, Files: map[string][]byte{}})
	for _, name := range companions {
		if content, err := f.read(ctx, name); err == nil {
			m.Files[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	m.Network = network
	if !options.NoWeights {
		file, err := f.openWeights(ctx)
		if err != nil {
			return nil, err
		}
		if err := m.importWeights(modelFamily, file); err != nil {
			return nil, errors.Join(fault.Input("the weights of %s: %w", f.name, err), file.Close())
		}
	}
	var described any
	m.Kind, described = m.Network.Describe()
	m.Config, err = json.Marshal(described)
	return m, err
}

// openWeights opens the one file, or all the shards as one.
func (f folder) openWeights(ctx context.Context) (_ *safetensors.File, err error) {
	whole, wholeErr := f.path(ctx, weightsFile)
	if wholeErr == nil {
		return safetensors.Open(whole)
	} else if !errors.Is(wholeErr, fs.ErrNotExist) {
		return nil, wholeErr
	}
	text, err := f.read(ctx, indexFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; pytorch_model.bin is not read, but save_pretrained in transformers turns it into %s", wholeErr, weightsFile)
	} else if err != nil {
		return nil, err
	}
	names, err := shardNames(text)
	if err != nil {
		return nil, fault.Input("%s of %s: %w", indexFile, f.name, err)
	}
	var shards []*safetensors.File
	defer func() {
		for i := 0; err != nil && i < len(shards); i++ {
			err = errors.Join(err, shards[i].Close())
		}
	}()
	for _, name := range names {
		path, err := f.path(ctx, name)
		if err != nil {
			return nil, err
		}
		shard, err := safetensors.Open(path)
		if err != nil {
			return nil, err
		}
		shards = append(shards, shard)
	}
	joined, err := safetensors.Join(shards[0], shards[1:]...)
	if err != nil {
		return nil, fault.Input("the shards of %s: %w", f.name, err)
	}
	return joined, nil
}

// shardNames lists the files that an index names.
func shardNames(index []byte) ([]string, error) {
	var parsed struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(jsonText(index), &parsed); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(parsed.Files)))
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !filepath.IsLocal(name) }) {
		return nil, fmt.Errorf("its weight_map must name files inside the folder, but names %q", names)
	}
	return names, nil
}
