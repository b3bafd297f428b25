// Targets prints the GPU's table of speed targets, with the figures that the bundle's jobs left in a folder.
// With -slowest it prints the names of the cases that lose the most time against the chip's limits.
//
//	targets [-slowest] FOLDER
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/espalier/espalier/internal/kernelbench"
)

// A job is what one run of espalier or PyTorch printed. A figure that is missing is zero.
type job struct {
	TokensPerSecond float64              `json:"tokens_per_second"`
	SecondsPerRound float64              `json:"seconds_per_round"`
	Cases           []kernelbench.Result `json:"cases"`
	SecondsByCase   map[string]float64   `json:"seconds_by_case"`
}

// jobs are keyed by their file's name, less its ending.
type jobs map[string]job

func main() {
	slowest := flag.Bool("slowest", false, "print the cases to profile")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: targets [-slowest] FOLDER")
		os.Exit(2)
	}
	all, err := readJobs(os.DirFS(flag.Arg(0)))
	if *slowest {
		all.printSlowest(os.Stdout)
	} else {
		err = errors.Join(err, all.printTable(os.Stdout))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "targets:", err)
		os.Exit(1)
	}
}

// readJobs goes on past a file that it cannot read.
func readJobs(folder fs.FS) (jobs, error) {
	entries, failures := fs.ReadDir(folder, ".")
	all := jobs{}
	for _, entry := range entries {
		if path.Ext(entry.Name()) != ".json" {
			continue
		}
		var j job
		text, err := fs.ReadFile(folder, entry.Name())
		if err = cmp.Or(err, json.Unmarshal(text, &j)); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", entry.Name(), err))
			continue
		}
		all[strings.TrimSuffix(entry.Name(), ".json")] = j
	}
	return all, failures
}

func (all jobs) printTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "work\ttarget on an H100\tmeasured\t")
	for _, r := range all.rows() {
		fmt.Fprintln(table, r)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, preset := range presets {
		for _, c := range slices.Concat(all["kernels-"+preset].Cases, all["kernels-"+preset+"-hopper"].Cases) {
			if better, found := c.Better(); found {
				fmt.Fprintf(w, "the table chose %s for %s, where %s is %.2f× as fast\n", c.Kernel, c.Name, better.Kernel, c.Seconds/better.Seconds)
			}
		}
	}
	return nil
}

// printSlowest names one case for each of a few kernels of the base preset.
func (all jobs) printSlowest(w io.Writer) {
	const most = 6
	lost := func(c kernelbench.Result) float64 { return c.Seconds * (1 - c.Share) }
	cases := slices.SortedStableFunc(slices.Values(all["kernels-base"].Cases), func(a, b kernelbench.Result) int {
		return cmp.Compare(lost(b), lost(a))
	})
	seen := map[string]bool{}
	for _, c := range cases {
		// One product stands for the three, which share their kernel's source.
		if kernel, _, _ := strings.Cut(c.Kernel, " "); !seen[kernel] && len(seen) < most {
			seen[kernel] = true
			fmt.Fprintln(w, c.Name)
		}
	}
}
