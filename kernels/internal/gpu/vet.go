//go:build cuda

package gpu

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/espalier/espalier/internal/cache"
)

// verdictKind carries the version of an entry's format: verdictPassed, or verdictFailed and the reason.
const (
	verdictKind   = "verdicts-v1"
	verdictPassed = "passed"
	verdictFailed = "failed: "
)

// vet checks each variant that the launches use for the first time, and drops those that are wrong.
// The plain kernel is the measure, and a forced variant is the caller's affair.
func (d *device) vet(launches []launch) error {
	for _, l := range launches {
		v := l.use.variant
		if v.method == nil || v.method == plainMethod || d.vetted[l.use] || d.forced != nil && d.forced.variant == v {
			continue
		}
		path, verdict, err := d.verdictOn(l)
		if err != nil {
			return err
		}
		d.vetted[l.use] = true
		if verdict == "" && !d.unchecked {
			d.unchecked = true
			d.warn(fmt.Sprintf("the kernel %v and others are used unchecked, since no kernel had any effect in a test: "+
				"unless this is a dry run on the simulator, do not trust the results", v))
		}
		if reason, failed := strings.CutPrefix(verdict, verdictFailed); failed {
			d.dropped[l.use] = true
			d.choices++
			warning := fmt.Sprintf("the kernel %v will not be used for %v on this GPU, since %s", v, l.use.kind, reason)
			if path != "" {
				warning += "; to check it again, delete " + path
			}
			d.warn(warning)
		}
	}
	return nil
}

// verdictOn returns an earlier process's verdict, or holds a trial. The path is where the verdict is
// kept, if anywhere. The verdict is empty if the trial showed nothing.
func (d *device) verdictOn(l launch) (path, verdict string, err error) {
	// A fault of earlier work must not be blamed on the variant. Nor may a sum be left: the trial would wait
	// for it with the lock held, and so for a rank that may be waiting for the lock.
	if err := d.Wait(); err != nil {
		return "", "", err
	}
	path, unlock, err := cache.Lock(verdictKind, d.verdictKey(l))
	if err == nil {
		defer unlock()
		entry, _ := os.ReadFile(path) // Without one, there is a trial.
		if verdict = string(entry); verdict == verdictPassed || strings.HasPrefix(verdict, verdictFailed) {
			return path, verdict, nil
		}
	}
	verdict, err = d.try(l.use)
	if crash, ok := errors.AsType[*crashError](err); ok && path != "" {
		verdict = verdictFailed + "it crashed: " + crash.Error()
		err = fmt.Errorf("%w; run again, and it will be left out", err)
	}
	if path != "" && verdict != "" {
		_ = renameio.WriteFile(path, []byte(verdict), 0o600) // A full disk costs only another trial.
	}
	if err != nil {
		err = fmt.Errorf("checking the kernel %v at %v: %w", l.use.variant, l.use.kind, err)
	}
	return path, verdict, err
}

// verdictKey stands for the variant's machine code, the kernels that pack for it, the GPU and the driver.
func (d *device) verdictKey(l launch) string {
	gpu := d.context.Device()
	release, _ := os.ReadFile("/proc/driver/nvidia/version") // Where there is none, CUDA's version must do.
	key := fmt.Appendf(nil, "%v %d %x %x %q %d %v %q", l.use.variant, l.use.kind, d.digests[l.module()], sourcesDigest(),
		gpu.Name, gpu.Capability, gpu.Driver, release)
	return fmt.Sprintf("%x", sha256.Sum256(key))
}

var sourcesDigest = sync.OnceValue(func() []byte {
	hash := sha256.New()
	names, _ := fs.Glob(sources, "*") // The pattern is well formed.
	for _, name := range names {
		text, _ := sources.ReadFile(name) // It is embedded.
		hash.Write(text)
	}
	return hash.Sum(nil)
})
