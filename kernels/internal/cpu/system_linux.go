package cpu

import (
	"bufio"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// field returns the rest of the first line of a file that starts with key, or "".
func field(path, key string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }() // It was only read.
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if rest, found := strings.CutPrefix(lines.Text(), key); found {
			return strings.TrimLeft(rest, " \t:")
		}
	}
	return ""
}

// byteField reads a field that holds a size, or returns 0.
func byteField(path, key string) int64 {
	text, kibibytes := strings.CutSuffix(field(path, key), " kB")
	size, _ := strconv.ParseInt(text, 10, 64)
	if kibibytes {
		return size << 10
	}
	return size
}

var processorName = sync.OnceValue(func() string {
	if name := field("/proc/cpuinfo", "model name"); name != "" {
		return name
	}
	return runtime.GOARCH
})

// hasFastLoads reports whether the processor is AMD's Zen 5 or later.
var hasFastLoads = sync.OnceValue(func() bool {
	const zen5 = 26
	generation, _ := strconv.Atoi(field("/proc/cpuinfo", "cpu family")) // Arm has none.
	return field("/proc/cpuinfo", "vendor_id") == "AuthenticAMD" && generation >= zen5
})

// systemMemory returns the limit of the container or the system, what is free of it, and the
// process's resident size. The file cache counts as free.
func systemMemory() (total, free, resident int64) {
	resident = byteField("/proc/self/status", "VmRSS:")
	installed, _ := memlimit.FromSystem()
	total, free = int64(installed), byteField("/proc/meminfo", "MemAvailable:")
	if free == 0 {
		free = total - resident
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit < installed {
		used := max(resident, containerUse())
		total, free = int64(limit), min(free, int64(limit)-used)
	}
	return total, max(free, 0), resident
}

// containerUse is the memory of the process's control group that no file backs, or 0 if unknown.
func containerUse() int64 {
	const root = "/sys/fs/cgroup"
	groups, _ := os.ReadFile("/proc/self/cgroup")
	var used int64
	for line := range strings.Lines(string(groups)) {
		line = strings.TrimSpace(line)
		if path, found := strings.CutPrefix(line, "0::"); found {
			used = max(used, byteField(filepath.Join(root, path, "memory.stat"), "anon "))
		} else if _, path, found := strings.Cut(line, ":memory:"); found { // version 1
			used = max(used, byteField(filepath.Join(root, "memory", path, "memory.stat"), "total_rss "))
		}
	}
	return used
}

// preferHugePages is only advice, which a kernel without them refuses.
func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
