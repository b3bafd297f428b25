// Squeeze compresses its input to its output with Zstandard, or with -d expands it. The GPU bundle's programs
// have most of their code in common, which gzip's window is too short to see, and a GPU host may have no zstd.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
)

// window reaches back over the largest program to the one before it.
const window = 64 << 20

func main() {
	expanding := flag.Bool("d", false, "expand")
	flag.Parse()
	work := compress
	if *expanding {
		work = expand
	}
	if err := work(os.Stdout, os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, "squeeze:", err)
		os.Exit(1)
	}
}

func compress(out io.Writer, in io.Reader) error {
	encoder, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithWindowSize(window))
	if err != nil {
		return err
	}
	_, err = io.Copy(encoder, in)
	return errors.Join(err, encoder.Close())
}

func expand(out io.Writer, in io.Reader) error {
	decoder, err := zstd.NewReader(in)
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = io.Copy(out, decoder)
	return err
}
