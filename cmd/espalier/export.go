package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/option"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/train/checkpoint"
)

var storedTypes = map[string]safetensors.DType{"fp32": safetensors.F32, "bf16": safetensors.BF16, "fp16": safetensors.F16, "int8": safetensors.I8}

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export MODEL OUT",
		Short: "Write a model as one small file, or as a folder that Hugging Face's transformers loads",
		Example: "  espalier export run model.safetensors\n" +
			"  espalier export run small.safetensors --precision int8\n" +
			"  espalier export run for-pytorch.safetensors --dense\n" +
			"  espalier export run for-transformers",
		Args: arguments("MODEL", "OUT"),
	}
	var options model.SaveOptions
	var precision string
	flags := cmd.Flags()
	dense := flags.Bool("dense", false, "store zeros for the pruned weights, as PyTorch loads them")
	pairs := flags.Bool("pairs", false, "as --dense, but with the weight_orig and weight_mask of torch.nn.utils.prune")
	flags.Var(option.Choice(&precision, "fp32", "bf16", "fp16", "int8"), "precision", "how the matrices are stored (default: as the model came)")
	flags.BoolVar(&options.Folder, "transformers", false, "write a folder, even if OUT ends in .safetensors")
	overwriteFlag(flags, &options.Overwrite)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		options.DType = storedTypes[precision]
		if *pairs {
			options.Layout = checkpoint.Pairs
		} else if *dense {
			options.Layout = checkpoint.Dense
		}
		r, err := export(cmd, args[0], args[1], options)
		if err != nil {
			return err
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), r)
		}
		step := ""
		if r.Step > 0 {
			step = fmt.Sprintf("step %d, ", r.Step)
		}
		result(cmd, "%s: %s%v, %s", r.Path, step, r.Totals, r.size())
		return nil
	}
	return cmd
}

type exportResult struct {
	Path string `json:"path"`
	Step int    `json:"step"`
	prune.Totals
	Bytes      int64 `json:"bytes"`       // of the whole file or folder
	DenseBytes int64 `json:"dense_bytes"` // of the file that --dense writes, in the model's own element type
}

func export(cmd *cobra.Command, name, path string, options model.SaveOptions) (r exportResult, err error) {
	m, err := openModel(cmd, name)
	if err != nil {
		return r, err
	}
	defer closeInto(&err, m)
	if err := model.CheckOutput(m, path, options); err != nil {
		return r, err
	}
	census, err := model.Inspect(m)
	if err != nil {
		return r, err
	}
	var dense byteCount
	if err := checkpoint.Export(&dense, m.Model, checkpoint.ExportOptions{Layout: checkpoint.Dense}); err != nil && options.DType == "" {
		return r, err
	}
	if err := saveModel(m, path, options); err != nil {
		return r, err
	}
	r = exportResult{Path: path, Step: m.Step, Totals: census.Totals, DenseBytes: int64(dense)}
	r.Bytes, err = sizeOf(path)
	return r, err
}

// sizeOf returns the bytes of a file, or of all those in a folder.
func sizeOf(path string) (size int64, err error) {
	paths := []string{path}
	if entries, notFolder := os.ReadDir(path); notFolder == nil {
		for _, entry := range entries {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		} else if !info.IsDir() {
			size += info.Size()
		}
	}
	return size, nil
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
