package cuda

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/google/renameio/v2"

	"github.com/espalier/espalier/internal/cache"
	"github.com/espalier/espalier/internal/fault"
)

// cacheKind carries the version of an entry's format: a SHA-256 of the rest, the log, a zero byte and
// the cubin. The driver takes a cubin without its length, so a damaged one must never reach it.
const cacheKind = "kernels-v1"

func (c *Compiler) cached(j job) (cubin []byte, log string, err error) {
	// The library's size tells apart the patch releases that share a version and a path.
	var size int64
	if info, err := os.Stat(c.Path); err == nil {
		size = info.Size()
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %s %d %q", c.Path, c.Version, size, j))
	path, unlock, err := cache.Lock(cacheKind, fmt.Sprintf("%x", key))
	if fault.IsInput(err) {
		return nil, "", err
	} else if err != nil {
		return c.run(j)
	}
	defer unlock()
	if entry, err := os.ReadFile(path); err == nil && len(entry) > sha256.Size {
		if body := entry[sha256.Size:]; sha256.Sum256(body) == [sha256.Size]byte(entry) {
			text, cubin, _ := bytes.Cut(body, []byte{0})
			return bytes.Clone(cubin), string(text), nil // The copy is aligned.
		}
	}
	if cubin, log, err = c.run(j); err != nil {
		return nil, "", err
	}
	body := append([]byte(log+"\x00"), cubin...)
	sum := sha256.Sum256(body)
	_ = renameio.WriteFile(path, append(sum[:], body...), 0o600) // A full disk costs only a compilation.
	return cubin, log, nil
}
