package bleu_test

import (
	"fmt"
	"log"

	"github.com/espalier/espalier/train/bleu"
)

func Example() {
	score, err := bleu.Corpus(
		[]string{"The pear tree grows on the wall."},
		[]string{"The pear tree grows against the wall."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", score.BLEU)
	// Output: 50.00
}
