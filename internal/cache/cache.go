// Package cache places the files that can be made again: compiled kernels, verdicts on them, and the
// simulator's libraries.
package cache

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Lock returns the path of an entry, which may not exist yet, and keeps other processes from it until
// unlock is called, so that only one of them does the work of making it.
func Lock(kind, key string) (path string, unlock func(), err error) {
	root := os.Getenv("ESPALIER_CACHE")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", nil, fmt.Errorf("%w: set ESPALIER_CACHE to a folder", err)
		}
		root = filepath.Join(user, "espalier")
	}
	if path, err = filepath.Abs(filepath.Join(root, kind, key)); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", nil, err
	}
	return path, func() { _ = lock.Close() }, nil
}
