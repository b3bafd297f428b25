package train

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/espalier/espalier/internal/archive"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/model"
	"github.com/espalier/espalier/nn/safetensors"
)

// A Teacher is a trained model whose predictions a run learns from, beside the labels. It must have the
// student's tokenizer, but may be of any size. Its weights are in the memory plan.
type Teacher struct {
	Model Model   // its structure, declared apart from the student's
	Path  string  // whatever [model.Open] takes, with its weights
	Share float64 // of each target that is the teacher's; by default 0.5
}

func (t Teacher) withDefaults() (Teacher, error) {
	if t.Model == nil && t.Path == "" && t.Share == 0 {
		return t, nil
	}
	if t.Model == nil || t.Path == "" {
		return t, fault.Input("a teacher needs both a model and the path of its weights")
	}
	t.Share = cmp.Or(t.Share, 0.5)
	return t, nil
}

// hashedDType returns the type in which a teacher's weights are hashed. A Hugging Face folder is hashed as float32,
// and any other model in its own type. Stored runs have these hashes in their settings.
func hashedDType(saved *model.Model) safetensors.DType {
	if saved.IsFolder() {
		return safetensors.F32
	}
	return ""
}

// addSettings names the teacher by its weights, so that its file may move but not change.
func (t Teacher) addSettings(all map[string]string, saved *model.Model) error {
	if saved == nil {
		return nil
	}
	sum := sha256.New()
	for _, p := range t.Model.Parameters().All() {
		if err := archive.Converted(saved.Weights, p.Name(), hashedDType(saved)).Write(sum); err != nil {
			return fmt.Errorf("the teacher %s: %w", saved.Path, err)
		}
	}
	all["teacher"], all["teacher's share"] = fmt.Sprintf("%.8x", sum.Sum(nil)), fmt.Sprint(t.Share)
	return nil
}

func (t *Trainer) loadTeacher() error {
	saved := t.sources.teacher
	if saved == nil {
		return nil
	}
	err := t.sameTokenizer(saved)
	if err == nil {
		err = t.session.LoadTeacher(saved.Weights)
	}
	if err != nil {
		return fmt.Errorf("the teacher %s: %w", saved.Path, err)
	}
	return nil
}
