package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/census"
	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn/gpt"
	"github.com/espalier/espalier/train/checkpoint"
	"github.com/espalier/espalier/train/huggingface"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR|FILE OUT.safetensors",
		Short: "Write a model as one small file: bit masks, kept weights, config and tokenizer",
		Example: "  espalier export run model.safetensors\n" +
			"  espalier export run for-pytorch.safetensors --dense",
		Args: arguments("DIR|FILE", "OUT.safetensors"),
	}
	flags, precision := cmd.Flags(), kernels.FP32
	dense := flags.Bool("dense", false, "store zeros for the pruned weights, as PyTorch loads them")
	pairs := flags.Bool("pairs", false, "as --dense, but with the weight_orig and weight_mask of torch.nn.utils.prune")
	flags.Var(option.Choice(&precision, kernels.FP32, kernels.BF16), "precision", "how the matrices are stored")
	folder := flags.Bool("transformers", false, "write a language model as a folder that Hugging Face's transformers loads")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		options := checkpoint.ExportOptions{BFloat16: precision == kernels.BF16}
		if *pairs {
			options.Layout = checkpoint.Pairs
		} else if *dense {
			options.Layout = checkpoint.Dense
		}
		model, err := checkpoint.OpenModel(args[0])
		if err != nil {
			return err
		}
		defer closeInto(&err, model)
		noteWarnings(cmd, model)
		write := export
		if *folder || model.Kind == gpt.Kind && formatOf(args[1]) != "safetensors" {
			write = exportFolder
		}
		r, err := write(model, args[1], options)
		if err != nil {
			return err
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), r)
		}
		result(cmd, "%s: step %d, sparsity %s, %s", r.Path, r.Step, show.Percent(r.Sparsity), r.size())
		return nil
	}
	return cmd
}

type exportResult struct {
	Path       string  `json:"path"`
	Step       int     `json:"step"`
	Sparsity   float64 `json:"sparsity"`
	Bytes      int64   `json:"bytes"`       // of the whole file or folder
	DenseBytes int64   `json:"dense_bytes"` // of the file that --dense writes in float32
}

func export(model *checkpoint.Model, path string, options checkpoint.ExportOptions) (exportResult, error) {
	r, err := newExportResult(model, path)
	if err == nil {
		r.Bytes, err = writeModel(path, func(w io.Writer) error { return checkpoint.Export(w, model, options) }, model)
	}
	return r, err
}

// exportFolder writes a language model for Hugging Face's transformers.
func exportFolder(model *checkpoint.Model, dir string, options checkpoint.ExportOptions) (exportResult, error) {
	if options.Layout == checkpoint.Pairs {
		return exportResult{}, fault.Input("a folder for transformers has plain weights: leave out --pairs, or name a .safetensors file")
	}
	r, err := newExportResult(model, dir)
	if err == nil {
		err = huggingface.Export(dir, model, huggingface.ExportOptions{BFloat16: options.BFloat16})
	}
	if err != nil {
		return r, err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		info, err := os.Stat(filepath.Join(dir, file.Name()))
		if err != nil {
			return r, err
		}
		r.Bytes += info.Size()
	}
	return r, err
}

// newExportResult has all but the size of what is written.
func newExportResult(model *checkpoint.Model, path string) (exportResult, error) {
	count, err := census.Take(model.Weights)
	if err != nil {
		return exportResult{}, err
	}
	var dense byteCount
	if err := checkpoint.Export(&dense, model, checkpoint.ExportOptions{Layout: checkpoint.Dense}); err != nil {
		return exportResult{}, err
	}
	return exportResult{Path: path, Step: model.Step, Sparsity: count.Sparsity, DenseBytes: int64(dense)}, nil
}

func (r exportResult) size() string {
	factor := float64(r.DenseBytes) / float64(r.Bytes)
	if factor < 1.05 {
		return units.Bytes(r.Bytes)
	}
	return fmt.Sprintf("%s, %.1f× smaller than the dense %s", units.Bytes(r.Bytes), factor, units.Bytes(r.DenseBytes))
}

// A byteCount measures what is written to it.
type byteCount int64

func (c *byteCount) Write(data []byte) (int, error) {
	*c += byteCount(len(data))
	return len(data), nil
}
