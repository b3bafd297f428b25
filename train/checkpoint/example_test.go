package checkpoint_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/espalier/espalier/nn/transformer"
	"github.com/espalier/espalier/train/checkpoint"
)

func ExampleOpenModel() {
	saved, err := checkpoint.OpenModel("../testdata/version-1/model.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	// To translate, give transformer.New(config) and saved.Weights to decode.New.
	var config transformer.Config
	if err := errors.Join(json.Unmarshal(saved.Config, &config), saved.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("a %s of width %d, after %d steps\n", saved.Kind, config.Width, saved.Step)
	// Output: a transformer of width 8, after 20 steps
}
