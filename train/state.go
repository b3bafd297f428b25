package train

import (
	"encoding/json"
	"fmt"

	"github.com/espalier/espalier/prune"
)

// state is what a checkpoint holds beside tensors. Its JSON is a stored format. It has no clock in it,
// so equal runs save equal bytes.
type state struct {
	Settings map[string]string `json:"settings"`
	// Horizon is the length that the run had at its start. The pruning schedule's defaults come from it,
	// so making a run longer does not move them.
	Horizon int    `json:"horizon"`
	Split   split  `json:"split"`
	Chip    string `json:"chip"`
	// Multiprocessors is a GPU's, which also decide the order of sums.
	Multiprocessors int `json:"multiprocessors,omitempty"`
	// Room has the number of weights that a matrix started with, if some were pruned. Its memory is planned for that number.
	Room map[string]int64 `json:"room,omitempty"`
	// Splits has every rank's split, if there were several. Split is then the first.
	Splits []split `json:"splits,omitempty"`

	Step  int `json:"step"`  // updates made, skipped ones included
	Epoch int `json:"epoch"` // from 0
	Batch int `json:"batch"` // the next of that epoch

	Skipped      int `json:"skipped"`
	SkippedInRow int `json:"skipped_in_row"`
	Overflows    int `json:"overflows,omitempty"`

	Best   best   `json:"best"`
	Window window `json:"window"`
}

// parse reads the state of a checkpoint that was saved after the given step.
func (s *state) parse(text []byte, step int) error {
	if err := json.Unmarshal(text, s); err != nil {
		return err
	}
	if s.Step != step || min(s.Step, s.Horizon, s.Split.Parts) < 1 || min(s.Epoch, s.Batch) < 0 {
		return fmt.Errorf("no run gets to step %d (of the model, %d), epoch %d and batch %d, with a horizon of %d and %d parts",
			s.Step, step, s.Epoch, s.Batch, s.Horizon, s.Split.Parts)
	}
	return nil
}

// splits returns each rank's split.
func (s *state) splits() []split {
	if len(s.Splits) > 0 {
		return s.Splits
	}
	return []split{s.Split}
}

func (s *state) setSplits(splits []split) {
	s.Split, s.Splits = splits[0], nil
	if len(splits) > 1 {
		s.Splits = splits
	}
}

// best is the lowest validation loss since the masks last changed; a denser model's is no yardstick.
type best struct {
	Data  string  `json:"data"` // the fingerprint of the validation data
	Step  int     `json:"step"` // 0 if there is none yet
	Loss  float64 `json:"loss"`
	Since int     `json:"since"` // validations after it
}

// window sums the updates since the last line of metrics, less those that were skipped.
type window struct {
	Updates   int           `json:"updates"`
	Examples  int           `json:"examples"`
	Tokens    int64         `json:"tokens"`
	Loss      float64       `json:"loss"`
	NLL       float64       `json:"nll"`
	Norm      float64       `json:"norm"`
	Overflows int           `json:"overflows,omitempty"` // those of the updates that have a loss but no norm
	Prunes    []prune.Event `json:"prunes,omitempty"`
}
