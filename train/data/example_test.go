package data_test

import (
	"fmt"
	"log"
	"os"

	"github.com/espalier/espalier/train/data"
)

func Example() {
	cache, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(cache) }()

	corpus, err := data.LoadFile("testdata/pairs.tsv", data.Options{Whitespace: true, MaxLength: 5, CacheDir: cache})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = corpus.Close() }()
	fmt.Println(corpus.Report())

	count, batch := corpus.Epoch(1, 0, 10)
	for index := range count {
		examples, err := batch(index)
		if err != nil {
			log.Fatal(err)
		}
		for _, example := range examples {
			fmt.Println(index, corpus.Tokenizer().Decode(example.Tokens["target"]))
		}
	}
	// Output:
	// 3 pairs, 13 source and 14 target tokens; skipped 1 pair longer than 5 tokens (line 4)
	// 0 Der Frühling kommt.
	// 0 Die Birne ist reif.
	// 1 Wir binden die Äste.
}
