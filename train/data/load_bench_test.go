package data

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkLoad times a first load, which learns 32,768 pieces and tokenises, and then a second
// load from the cache. The larger corpus has as many pairs as WMT14 English-German, and needs about
// 2 GB of temporary files.
func BenchmarkLoad(b *testing.B) {
	for _, pairs := range []int{450_000, 4_500_000} {
		b.Run(fmt.Sprint(pairs), func(b *testing.B) {
			source, target := generate(b, pairs, "bcdfglmnprstvw", "aeiou"), generate(b, pairs, "bdfghklmnrstwz", "aeiouäü")
			var options Options
			load := func() {
				corpus, err := LoadParallel(source, target, options)
				require.NoError(b, err)
				require.Equal(b, pairs, corpus.Len())
				require.NoError(b, corpus.Close())
			}
			debug.FreeOSMemory()
			peak, before := watchHeap(), cpuSeconds(b)
			for b.Loop() {
				options = Options{Vocab: 32768, CacheDir: b.TempDir()}
				load()
			}
			b.ReportMetric((cpuSeconds(b)-before)/float64(b.N), "cpu-s/op")
			b.ReportMetric(float64(peak())/(1<<20), "peak-heap-MiB")
			start := time.Now()
			load()
			b.ReportMetric(time.Since(start).Seconds(), "reload-s")
		})
	}
}

// generate writes sentences of 25 words on average. The words follow Zipf's law over two million,
// and the rarer ones are longer.
func generate(b *testing.B, count int, consonants, vowels string) string {
	var syllables []string
	for _, consonant := range consonants {
		for _, vowel := range vowels {
			syllables = append(syllables, string(consonant)+string(vowel))
		}
	}
	file, err := os.Create(filepath.Join(b.TempDir(), "text"))
	require.NoError(b, err)
	writer, random := bufio.NewWriter(file), rand.New(rand.NewPCG(uint64(len(syllables)), 0))
	ranks := rand.NewZipf(random, 1.25, 4, 2_000_000)
	var line []byte
	for range count {
		line = line[:0]
		for range 5 + random.IntN(41) {
			line = append(line, ' ')
			for rank := int(ranks.Uint64()) + 1; rank > 0; rank /= 24 {
				line = append(line, syllables[rank%len(syllables)]...)
			}
		}
		line = append(line, ".\n"...)
		_, _ = writer.Write(line[1:])
	}
	require.NoError(b, writer.Flush())
	require.NoError(b, file.Close())
	return file.Name()
}

// watchHeap samples the heap, garbage and unused parts of spans included, until peak is called.
func watchHeap() (peak func() uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"}}
	result := make(chan uint64)
	go func() {
		most := uint64(0)
		for ticks := time.Tick(5 * time.Millisecond); ; {
			select {
			case <-ticks:
				metrics.Read(samples)
				most = max(most, samples[0].Value.Uint64()+samples[1].Value.Uint64())
			case result <- most:
				return
			}
		}
	}()
	return func() uint64 { return <-result }
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
