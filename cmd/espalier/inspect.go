package main

import (
	"bytes"
	"fmt"
	"image/png"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/census"
	"github.com/espalier/espalier/cmd/espalier/internal/prunefile"
	"github.com/espalier/espalier/cmd/espalier/internal/show"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/nn/safetensors"
	"github.com/espalier/espalier/train/checkpoint"
)

// The most cells each way in a picture of a mask.
const (
	terminalCells = 64
	imageCells    = 2048
)

func newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect DIR|FILE",
		Short:   "Show the sparsity of a run, a checkpoint, an export or any safetensors file, by tensor",
		Example: "  espalier inspect run\n  espalier inspect run --mask embed.weight --png embed.png",
		Args:    arguments("DIR|FILE"),
	}
	asJSON := jsonFlag(cmd)
	mask := cmd.Flags().String("mask", "", "draw which weights of this `TENSOR` are kept")
	picture := cmd.Flags().String("png", "", "write that picture to a `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case *picture != "" && *mask == "":
			return fault.Input("--png needs --mask, to say which tensor to draw")
		case *asJSON && *mask != "":
			return fault.Input("--mask draws a picture, which has no JSON form")
		}
		model, err := openWeights(args[0])
		if err != nil {
			return err
		}
		defer closeInto(&err, model)
		noteWarnings(cmd, model)
		if *mask != "" {
			return drawMask(cmd, model.Weights, *mask, *picture)
		}
		count, err := census.Take(model.Weights)
		if err == nil && model.Exported != nil {
			err = countStoredBytes(model.Path, &count)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return show.JSON(cmd.OutOrStdout(), struct {
				Path string `json:"path"`
				Step int    `json:"step,omitempty"`
				census.File
			}{model.Path, model.Step, count})
		}
		printCensus(cmd, model, count)
		return nil
	}
	return cmd
}

// openWeights opens a run's model, or any safetensors file. A file of ours is checked for damage.
func openWeights(path string) (*checkpoint.Model, error) {
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return checkpoint.OpenModel(path)
	}
	model, err := prunefile.Open(path)
	if err != nil || model.Weights.Metadata()["espalier.version"] == "" {
		return model, err
	}
	if err := model.Close(); err != nil {
		return nil, err
	}
	return checkpoint.OpenModel(path)
}

// countStoredBytes gives the sizes that an export's tensors have in its file, not those of their expanded forms.
func countStoredBytes(path string, count *census.File) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	count.Bytes = 0
	for _, info := range file.Tensors() {
		count.Bytes += info.Size
	}
	for i, t := range count.Tensors {
		count.Tensors[i].Bytes = 0
		for _, name := range []string{t.Name, nn.MaskPrefix + t.Name, t.Name + "_orig", t.Name + "_mask"} {
			part, _ := file.Lookup(name)
			count.Tensors[i].Bytes += part.Size
		}
	}
	return file.Close()
}

func printCensus(cmd *cobra.Command, model *checkpoint.Model, count census.File) {
	var rows [][]string
	for _, t := range count.Tensors {
		kept, sparsity := "", ""
		if t.Prunable {
			kept, sparsity = show.Count(t.Elements-t.Pruned), show.Percent(t.Sparsity)
		}
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", "×")
		rows = append(rows, []string{t.Name, string(t.DType), shape, show.Count(t.Elements), kept, sparsity})
	}
	show.Table(cmd.OutOrStdout(), []string{"tensor", "type", "shape", ">elements", ">kept", ">sparsity"}, rows)
	name, how := model.Path, "are zero"
	if model.Step > 0 {
		name += fmt.Sprintf(", step %d", model.Step)
	}
	if count.Masked {
		how = "are masked"
	}
	result(cmd, "%s, %s: sparsity %s (%s of %s prunable weights %s)",
		name, units.Bytes(count.Bytes), show.Percent(count.Sparsity), show.Count(count.Pruned), show.Count(count.Weights), how)
}

func drawMask(cmd *cobra.Command, file *safetensors.File, tensor, path string) error {
	cells := int64(terminalCells)
	if path != "" {
		cells = imageCells
	}
	picture, err := census.Draw(file, tensor, cells)
	if err != nil {
		return err
	}
	scale := fmt.Sprintf("%s: each cell is %d×%d weights", tensor, picture.CellRows, picture.CellColumns)
	if path == "" {
		result(cmd, "%s\n%s; %s", picture, scale, census.Legend)
		return nil
	}
	if err := checkOutput("--png", path, "png"); err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture.Image()); err != nil {
		return err
	}
	if err := os.WriteFile(path, encoded.Bytes(), 0o666); err != nil {
		return err
	}
	result(cmd, "%s; black is kept; wrote %s", scale, path)
	return nil
}
