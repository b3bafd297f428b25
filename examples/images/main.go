// Images trains a U-Net to take the noise out of pictures, prunes it as it goes, and writes denoised pictures.
//
// With no flags it learns from generated pictures, and scores itself on others. With -clean it learns from a folder of PNG and
// JPEG files, and with -noisy it denoises another. -help lists the rest.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/train"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM) // so that a checkpoint is saved
	err := run(ctx, os.Stdout, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, arguments []string) (err error) {
	s, err := parse(arguments, out)
	if err != nil {
		return err
	}
	training, test, err := sources(ctx, out, s)
	if err != nil {
		return err
	}
	patches, err := cutPatches(ctx, training, s)
	if err != nil {
		return err
	}
	dev, err := device.Open(s.device, device.WithThreads(s.threads))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()

	m, config := newModel(s.shape), s.config()
	config.OnNotice = func(notice string) { fmt.Fprintln(out, notice) }
	config.OnStep = func(p train.Progress) {
		if p.Metrics != nil {
			fmt.Fprintf(out, "step %d: %.2f dB, sparsity %.3f\n", p.Step, decibels(p.Metrics.Loss), p.Metrics.Sparsity)
		}
	}
	trainer, err := train.New(dev, m, patches, config)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "memory:", trainer.Fit())
	if err := errors.Join(trainer.Run(ctx), trainer.Close()); err != nil {
		return err
	}
	return denoiseAll(ctx, out, dev, m, test, s)
}

// A source is a picture that is read when it is needed: a file, or else a generated one.
type source struct {
	path string
	seed uint64
}

func (s source) read(ctx context.Context) (picture, error) {
	if s.path == "" || ctx.Err() != nil {
		return generate(s.seed), ctx.Err()
	}
	return readPicture(s.path)
}

func (s source) name() string { return resultName(cmp.Or(s.path, fmt.Sprint("generated-", s.seed))) }

// sources lists the pictures to learn from and those to denoise. It reads the latter too, so that a bad file shows before the
// training rather than after.
func sources(ctx context.Context, out io.Writer, s settings) (training, test []source, err error) {
	list := func(folder string, firstSeed, count uint64) (all []source, err error) {
		if folder == "" {
			for seed := range count {
				all = append(all, source{seed: firstSeed + seed})
			}
			return all, nil
		}
		paths, err := listPictures(out, folder)
		for _, path := range paths {
			all = append(all, source{path: path})
		}
		return all, err
	}
	if training, err = list(s.clean, 100, 64); err != nil || s.noisy == "" && s.clean != "" {
		return training, training, err
	}
	test, err = list(s.noisy, 1, 4)
	for i := 0; i < len(test) && err == nil; i++ {
		_, err = test[i].read(ctx)
	}
	return training, test, err
}

// denoiseAll writes its results into the run's directory. Unless the pictures are noisy already, it adds noise first.
func denoiseAll(ctx context.Context, out io.Writer, dev kernels.Device, m *model, pictures []source, s settings) (err error) {
	d, err := openDenoiser(dev, m, s.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.session.Close()) }()
	var before, after, pixels float64
	random := rand.New(rand.NewPCG(2, 2))
	for _, source := range pictures {
		original, err := source.read(ctx)
		noisy := original
		if err == nil && s.noisy == "" {
			noisy = original.noisy(random, s.noise/255)
			err = writePicture(filepath.Join(s.dir, "noisy", source.name()), noisy.image)
		}
		if err != nil {
			return err
		}
		denoised, err := d.denoise(ctx, noisy)
		if err == nil {
			err = writePicture(filepath.Join(s.dir, "denoised", source.name()), denoised.image)
		}
		if err != nil {
			return err
		}
		if s.noisy == "" {
			before, after = before+original.squaredError(noisy), after+original.squaredError(denoised)
			pixels += float64(original.width * original.height)
		}
	}
	fmt.Fprintf(out, "wrote %d pictures to %s\n", len(pictures), filepath.Join(s.dir, "denoised"))
	if s.noisy == "" {
		fmt.Fprintf(out, "PSNR %.2f dB, from %.2f dB\n", decibels(after/pixels), decibels(before/pixels))
	}
	return nil
}

// decibels is the peak signal-to-noise ratio for a mean squared error.
func decibels(meanSquare float64) float64 { return -10 * math.Log10(meanSquare) }
