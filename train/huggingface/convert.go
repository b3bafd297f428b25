package huggingface

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/espalier/espalier/internal/cache"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/internal/archive"
)

// conversionVersion must rise when the same files would convert to another model.
const conversionVersion = 1

// buffers are the causal masks that older releases of transformers saved beside the weights.
var buffers = regexp.MustCompile(`\.attn\.(masked_)?bias$`)

// Convert returns the path of the model as a saved one, for train.Config's Init and Teacher and for
// checkpoint.OpenModel. No weight is masked in it. The file is made once for each content, in the folder
// "pretrained" of espalier's cache.
func (m *Model) Convert(ctx context.Context) (string, error) {
	shards, err := m.shards(ctx)
	if err != nil {
		return "", err
	}
	config, err := json.Marshal(m.Config)
	if err != nil {
		return "", err
	}
	header := archive.Header{Model: archive.Model{Kind: gpt.Kind, Config: config}, Tokenizer: m.Tokenizer.JSON()}
	key, err := contentKey(header, shards)
	if err != nil {
		return "", err
	}
	path, unlock, err := cache.Lock("pretrained", key+".safetensors")
	if err != nil {
		return "", err
	}
	defer unlock()
	if made, err := safetensors.Open(path); err == nil {
		return path, made.Close()
	}
	stored := storedTensors{}
	for _, shard := range shards {
		file, err := safetensors.Open(shard)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }() // It is only read.
		stored.add(file)
	}
	tensors, err := stored.converted(m.Config)
	if err != nil {
		return "", fault.Input("the weights of %s: %w", m.name, err)
	}
	// Under the lock the unfinished file can have a fixed name, so the next try overwrites what a killed one left.
	unfinished := path + ".partial"
	if err := writeFile(unfinished, func(w io.Writer) error { return archive.Write(w, header, tensors) }); err != nil {
		return "", err
	}
	return path, os.Rename(unfinished, path)
}

// writeFile leaves a file that is whole and on the disk, or none.
func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// shards returns the paths of the files with the weights.
func (m *Model) shards(ctx context.Context) ([]string, error) {
	whole, absent := m.file(ctx, weightsFile)
	if optional(absent) != nil || absent == nil {
		return []string{whole}, absent
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := m.readJSON(ctx, indexFile, &index); optional(err) != nil {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w; pytorch_model.bin is not read, but save_pretrained in transformers turns it into %s", absent, weightsFile)
	}
	paths := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	for i, name := range paths {
		var err error
		if paths[i], err = m.file(ctx, name); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

func contentKey(header archive.Header, shards []string) (string, error) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%d\n%s\n%s\n", conversionVersion, header.Model.Config, header.Tokenizer)
	for _, shard := range shards {
		file, err := os.Open(shard)
		if err != nil {
			return "", fault.Input("%w", err)
		}
		_, err = io.Copy(hash, file)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil)), nil
}

// storedTensors finds each tensor of all the shards, by its name in a model with a head.
type storedTensors map[string]storedTensor

type storedTensor struct {
	safetensors.Info
	file *safetensors.File
}

func (s storedTensors) add(file *safetensors.File) {
	for _, info := range file.Tensors() {
		switch {
		case info.Name == headName:
			s[headName] = storedTensor{info, file}
		case !buffers.MatchString(info.Name):
			s[bodyPrefix+strings.TrimPrefix(info.Name, bodyPrefix)] = storedTensor{info, file}
		}
	}
}

// converted lists the model's parameters, which are read as they are written. It takes every tensor
// out of s, or fails.
func (s storedTensors) converted(config gpt.Config) (tensors []safetensors.Tensor, err error) {
	if !config.Untied {
		if err := s.tie(); err != nil {
			return nil, err
		}
	}
	for _, c := range layout(config) {
		stored, found := s[c.name]
		if !found {
			return nil, fmt.Errorf("there is no tensor %s", c.name)
		}
		if !slices.Equal(stored.Shape, c.shape()) {
			return nil, fmt.Errorf("%s has the shape %v, but %s calls for %v", stored.Name, stored.Shape, configFile, c.shape())
		}
		delete(s, c.name)
		for i, p := range c.parts {
			info := safetensors.Info{Name: p.Name(), DType: safetensors.F32, Shape: p.Shape()}
			tensors = append(tensors, safetensors.Tensor{Info: info, Write: func(w io.Writer) error {
				values, err := stored.file.Float32s(stored.Name)
				if err != nil {
					return err
				}
				if c.transposed {
					values = transpose(values, stored.Shape[1])
				}
				_, err = w.Write(element.Bytes(values[int64(i)*p.Size():][:p.Size()]))
				return err
			}})
		}
	}
	if extra := slices.Sorted(maps.Keys(s)); len(extra) > 0 {
		return nil, fmt.Errorf("the language model of %s has no place for %s (%d such in all)", configFile, s[extra[0]].Name, len(extra))
	}
	return tensors, nil
}

// tie leaves one tensor for the embedding and the head, of which a file may have either or both.
func (s storedTensors) tie() error {
	head, hasHead := s[headName]
	embed, hasEmbed := s[embedName]
	delete(s, headName)
	if hasHead && !hasEmbed {
		s[embedName] = head
	} else if hasHead {
		first, firstErr := embed.file.Bytes(embed.Name)
		second, secondErr := head.file.Bytes(head.Name)
		if err := errors.Join(firstErr, secondErr); err != nil || bytes.Equal(first, second) {
			return err
		}
		return fmt.Errorf("%s differs from %s, so %s must set tie_word_embeddings to false", head.Name, embed.Name, configFile)
	}
	return nil
}
