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
		const root = "/sys/fs/cgroup"
		used := max(resident,
			byteField(filepath.Join(root, field("/proc/self/cgroup", "0::"), "memory.stat"), "anon "),
			byteField(filepath.Join(root, "memory", "memory.stat"), "rss ")) // cgroups of version 1
		total, free = int64(limit), min(free, int64(limit)-used)
	}
	return total, max(free, 0), resident
}

// preferHugePages is only advice, which a kernel without them refuses.
func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
