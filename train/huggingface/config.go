package huggingface

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/espalier/espalier/nn/gpt"
)

// storedConfig is the part of a config.json that may vary.
type storedConfig struct {
	Vocab     int     `json:"vocab_size"`
	Positions int     `json:"n_positions"`
	Width     int     `json:"n_embd"`
	Hidden    int     `json:"n_inner"` // null for four times the width
	Layers    int     `json:"n_layer"`
	Heads     int     `json:"n_head"`
	Tied      bool    `json:"tie_word_embeddings"`
	Dropout   float64 `json:"resid_pdrop"`
	End       any     `json:"eos_token_id"`
}

// implemented has the values, as JSON, that the other settings with an effect on the logits may have. An
// absent one has the first.
var implemented = map[string][]string{
	"activation_function":             {`"gelu_new"`, `"gelu_pytorch_tanh"`, `"gelu_fast"`, `"gelu_python_tanh"`},
	"add_cross_attention":             {"false"},
	"auto_map":                        {"null"},
	"layer_norm_epsilon":              {"0.00001"},
	"pruned_heads":                    {"{}", "null"},
	"quantization_config":             {"null"},
	"scale_attn_by_inverse_layer_idx": {"false"},
	"scale_attn_weights":              {"true"},
}

func parseConfig(text []byte) (storedConfig, error) {
	// What a file leaves out is as in GPT-2's smallest model.
	config := storedConfig{Vocab: 50257, Positions: 1024, Width: 768, Layers: 12, Heads: 12, Tied: true, Dropout: 0.1}
	var all map[string]any
	if err := json.Unmarshal(text, &all); err != nil {
		return config, err
	}
	if all["model_type"] != gpt.Kind {
		return config, fmt.Errorf("its model_type is %s, and only %q is implemented", spell(all["model_type"]), gpt.Kind)
	}
	var refused []string
	for _, name := range slices.Sorted(maps.Keys(implemented)) {
		if value, set := all[name]; set && !slices.Contains(implemented[name], spell(value)) {
			refused = append(refused, fmt.Sprintf("%s %.60s (only %s)", name, spell(value), implemented[name][0]))
		}
	}
	if len(refused) > 0 {
		return config, fmt.Errorf("not implemented: %s", strings.Join(refused, ", "))
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return config, err
	}
	return config, config.model().Check()
}

func spell(value any) string {
	text, _ := json.Marshal(value) // It came from JSON.
	return string(text)
}

func (c storedConfig) model() gpt.Config {
	return gpt.Config{
		Vocab: c.Vocab, Context: c.Positions, Width: c.Width, Hidden: cmp.Or(c.Hidden, 4*c.Width), Layers: c.Layers, Heads: c.Heads,
		Untied: !c.Tied, Dropout: c.Dropout,
	}
}

// exportedConfig is the whole config.json of a model whose texts begin and end with the given token.
func exportedConfig(c gpt.Config, end int32) any {
	return struct {
		Architectures []string `json:"architectures"`
		Kind          string   `json:"model_type"`
		storedConfig
		Begin            int32   `json:"bos_token_id"`
		EmbeddingDropout float64 `json:"embd_pdrop"`
		AttentionDropout float64 `json:"attn_pdrop"`
		Activation       string  `json:"activation_function"`
		Epsilon          float64 `json:"layer_norm_epsilon"`
	}{
		[]string{"GPT2LMHeadModel"}, gpt.Kind,
		storedConfig{c.Vocab, c.Context, c.Width, c.Hidden, c.Layers, c.Heads, !c.Untied, c.Dropout, end},
		end, c.Dropout, 0, "gelu_new", 1e-5,
	}
}
