package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/internal/nccl"
	"github.com/espalier/espalier/internal/units"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/device"
	"github.com/espalier/espalier/train/dist/ranks"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what was found of driver, NVRTC, NCCL, MPI, GPU, CPU and memory, and what to do about what is missing",
		Args:  arguments(),
	}
	environment := cmd.Flags().Bool("env", false, "print only the environment for building with -tags cuda, ready for eval")
	check := cmd.Flags().Bool("check", false, "also test every kernel of each GPU against the reference")
	var precision kernels.Precision
	registerPrecision(cmd.Flags(), &precision, "the arithmetic of the kernels that --check tests")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *environment {
			return printBuildEnvironment(cmd)
		}
		report := func(topic, format string, args ...any) { result(cmd, "%-8s%s", topic, fmt.Sprintf(format, args...)) }
		if err := examine(report); err != nil || !*check {
			return err
		}
		return checkKernels(report, precision)
	}
	return cmd
}

// A reporter prints one finding.
type reporter func(topic, format string, args ...any)

// examine reports all that it can, and fails if --device auto would.
func examine(report reporter) error {
	report("build", "%s", version())
	if err := examineCPU(report); err != nil {
		return err
	}
	examineGPUs(report)
	examineNCCL(report)
	if ranks.WithMPI {
		report("MPI", "built in")
	} else {
		report("MPI", "not built in: to train on several machines, install Open MPI and run `make build`")
	}
	target, err := device.Describe("auto")
	if err != nil {
		report("auto", "stops")
		return errors.New("a GPU is present but cannot be used: see the remedy above")
	}
	report("auto", "%s", target.Info().Reason)
	return nil
}

func examineCPU(report reporter) (err error) {
	cpu, err := device.Open("cpu")
	if err != nil {
		return err
	}
	defer closeInto(&err, cpu)
	memory, err := cpu.Memory()
	if err != nil {
		return err
	}
	info := cpu.Info()
	report("CPU", "%s: %s kernels, %s, threads: %d", info.Name, info.Kernels, info.Precision, info.Threads)
	report("memory", "%s free of %s", units.Bytes(memory.Free), units.Bytes(memory.Total))
	return nil
}

func examineGPUs(report reporter) {
	gpus, err := cuda.Devices()
	if err != nil {
		reportProblem(report, "driver", err)
		compiler, err := cuda.FindCompiler()
		reportCompiler(report, compiler, err)
		return
	}
	report("driver", "runs CUDA %s", gpus[0].Driver)
	for _, gpu := range gpus {
		report(fmt.Sprintf("cuda:%d", gpu.Index), "%s: sm_%d, %d multiprocessors, %s",
			gpu.Name, gpu.Capability, gpu.Multiprocessors, units.Bytes(gpu.Memory))
		compiler, err := gpu.Compiler()
		reportCompiler(report, compiler, err)
	}
}

func examineNCCL(report reporter) {
	library, err := nccl.Find()
	if err != nil {
		report("NCCL", "%v", err)
		return
	}
	report("NCCL", "%s, at %s", library.Version, library.Path)
}

func reportCompiler(report reporter, compiler *cuda.Compiler, err error) {
	if err != nil {
		reportProblem(report, "NVRTC", err)
		return
	}
	report("NVRTC", "%s, at %s", compiler.Version, compiler.Path)
}

func reportProblem(report reporter, topic string, err error) {
	var unusable *cuda.UnusableError
	if !errors.As(err, &unusable) {
		report(topic, "%v", err)
		return
	}
	report(topic, "%s", unusable.Problem)
	report("", "to use a GPU, %s", unusable.Remedy)
}
