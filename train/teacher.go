package train

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/train/checkpoint"
)

// A Teacher is a trained model whose predictions a run learns from, beside the labels. It must have the
// student's tokenizer, but may be of any size. Its weights are in the memory plan.
type Teacher struct {
	Model Model   // its structure, declared apart from the student's
	Path  string  // a saved model, checkpoint or run with its weights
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

// use opens the teacher's file for the time of a call, if there is a teacher.
func (t Teacher) use(call func(*checkpoint.Model) error) error {
	if t.Model == nil {
		return nil
	}
	saved, err := checkpoint.OpenModel(t.Path)
	if err != nil {
		return fmt.Errorf("the teacher: %w", err)
	}
	if err = call(saved); err != nil {
		err = fmt.Errorf("the teacher %s: %w", saved.Path, err)
	}
	return errors.Join(err, saved.Close())
}

// addSettings names the teacher by its weights, so that its file may move but not change.
func (t Teacher) addSettings(all map[string]string) error {
	return t.use(func(saved *checkpoint.Model) error {
		sum := sha256.New()
		for _, p := range t.Model.Parameters().All() {
			reader, err := saved.Weights.Reader(p.Name())
			if err != nil {
				return err
			}
			if _, err := io.Copy(sum, reader); err != nil {
				return err
			}
		}
		all["teacher"], all["teacher's share"] = fmt.Sprintf("%.8x", sum.Sum(nil)), fmt.Sprint(t.Share)
		return nil
	})
}

func (t *Trainer) loadTeacher() error {
	return t.config.Teacher.use(func(saved *checkpoint.Model) error {
		if err := t.sameTokenizer(saved); err != nil {
			return err
		}
		return t.session.LoadTeacher(saved.Weights)
	})
}

// sameTokenizer refuses a model whose token ids mean something else than the source's.
func (t *Trainer) sameTokenizer(model *checkpoint.Model) error {
	if model.Tokenizer != nil && t.header.Tokenizer != nil && !bytes.Equal(model.Tokenizer, t.header.Tokenizer) {
		return fault.Input("%s was trained with another tokenizer: load the corpus with that one", model.Path)
	}
	return nil
}
