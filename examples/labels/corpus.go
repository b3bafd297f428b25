package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/espalier/espalier/train"
)

// randomWidth is that of embeddings that are not pretrained.
const randomWidth = 100

// A corpus is all that a run reads.
type corpus struct {
	shape                shape
	pretrained           []float32 // nil if there are none
	training, validation train.Source
	valid, test          heldOut
}

// load reads the test set too, so that a mistake in it shows before the training rather than after.
func load(out io.Writer, s settings) (*corpus, error) {
	var sets [3][]document
	for i, path := range []string{s.train, s.valid, cmp.Or(s.test, s.valid)} {
		var err error
		if sets[i], err = readDocuments(path); err != nil {
			return nil, err
		}
	}
	labels := labelsOf(sets[0])
	if len(labels) == 0 {
		return nil, fmt.Errorf("%s has no labels: each must be a word of its document's line, such as %ssport", s.train, labelPrefix)
	}
	v, err := vectors{width: randomWidth}, error(nil)
	if s.vectors == "" {
		v.words = vocabularyOf(sets[0])
	} else if v, err = readVectors(s.vectors); err != nil {
		return nil, err
	}

	e := encoding{v.words, labels}
	c := &corpus{
		shape: s.shape, pretrained: v.values,
		valid: heldOut{sets[1], e.examples(sets[1]), labels}, test: heldOut{sets[2], e.examples(sets[2]), labels},
	}
	c.shape.Words, c.shape.Width, c.shape.Labels, c.shape.Vectors = len(v.words)+1, v.width, len(labels), v.checksum
	examples := e.examples(sets[0])
	if c.training, err = train.InBatches(examples, s.batch); err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "%d documents of up to %d words, %.1f%% of them unknown; %d labels; %d × %d embeddings\n",
		len(examples), c.training.Longest()["words"], 100*e.unknownShare(examples), len(labels), c.shape.Words, v.width)
	c.validation, err = train.InBatches(c.valid.examples, s.batch)
	return c, err
}
