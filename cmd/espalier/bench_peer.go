package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/kernels"
)

// peerFlags say how to run PyTorch beside us.
type peerFlags struct{ python, peer string }

func (p *peerFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&p.python, "python", os.Getenv("ESPALIER_PYTHON"), "a `PYTHON` with torch, to run the peer (default: $ESPALIER_PYTHON)")
	flags.StringVar(&p.peer, "peer", "", "the peer's script `FILE` (default: bench/torch_peer.py, here or beside bin/)")
}

// A benchProgram is a program that takes the flags of one of the benchmarks. Each run has a process of its own, so
// that none inherits another's memory.
type benchProgram struct {
	name                 string
	command, environment []string
}

// programs returns ours, and then the peer if there is one.
func (p *peerFlags) programs(cmd *cobra.Command, benchmark string, on deviceFlags, info kernels.Info) ([]benchProgram, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ours := benchProgram{name: "espalier", command: []string{
		self, "bench", benchmark, "--json", "--device", on.name, "--threads", fmt.Sprint(on.threads), "--precision", info.Precision.String(),
	}}
	if on.memoryLimit > 0 {
		ours.command = append(ours.command, "--memory-limit", fmt.Sprint(on.memoryLimit))
	}
	if p.python == "" {
		note(cmd, "PyTorch is left out: to compare, give --python")
		return []benchProgram{ours}, nil
	}
	if _, err := exec.LookPath(p.python); err != nil {
		return nil, fault.Input("--python: %w", err)
	}
	script, err := p.findPeer(self)
	if err != nil {
		return nil, err
	}
	theirs := benchProgram{name: "PyTorch", command: []string{p.python, script, benchmark, "--precision", info.Precision.String()}}
	if info.Kind != "cuda" {
		// With the low threshold, a tensor that is freed goes back to the system.
		theirs.environment = []string{"CUDA_VISIBLE_DEVICES=", "MALLOC_MMAP_THRESHOLD_=65536", fmt.Sprint("OMP_NUM_THREADS=", max(1, info.Threads))}
	}
	return []benchProgram{ours, theirs}, nil
}

func (p *peerFlags) findPeer(self string) (string, error) {
	const script = "bench/torch_peer.py"
	places := []string{filepath.Join(filepath.Dir(self), "..", script), script}
	if p.peer != "" {
		places = []string{p.peer}
	}
	for _, path := range places {
		if _, err := os.Stat(path); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fault.Input("there is no %s: give the peer's script with --peer", strings.Join(places, " and no "))
}

// run gives the program more flags, and reads the JSON of its last line into result.
func (c benchProgram) run(cmd *cobra.Command, result any, flags string) error {
	child := exec.Command(c.command[0], slices.Concat(c.command[1:], strings.Fields(flags))...)
	child.Env, child.Stderr = append(os.Environ(), c.environment...), cmd.ErrOrStderr()
	output, err := child.Output()
	if err == nil {
		output = bytes.TrimSpace(output)
		err = json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], result)
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", c.name, err)
	if status := child.ProcessState.ExitCode(); status == statusBadInput || status == statusOutOfMemory {
		return childError{err, status}
	}
	return err
}
