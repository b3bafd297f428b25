//go:build !linux

package cpu

import (
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

func processorName() string { return runtime.GOARCH }

func hasFastLoads() bool { return false }

// systemMemory returns the installed memory, and stands the process's peak size in for its present one.
func systemMemory() (total, free, resident int64) {
	installed, _ := memlimit.FromSystem()
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
		resident = usage.Maxrss
		if runtime.GOOS != "darwin" {
			resident <<= 10
		}
	}
	return int64(installed), max(int64(installed)-resident, 0), resident
}

func preferHugePages([]byte) {}
