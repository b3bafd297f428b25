// Package cache is the one home of the files that can be made again: tokenised corpora, compiled kernels, verdicts on
// them, and the simulator's libraries. It keeps them within a size.
package cache

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/units"
)

const lockSuffix = ".lock"

// Home returns the cache's folder, which may not exist yet.
func Home() (string, error) {
	if home := os.Getenv("ESPALIER_CACHE"); home != "" {
		return filepath.Abs(home)
	}
	user, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: set ESPALIER_CACHE to a folder", err)
	}
	return filepath.Join(user, "espalier"), nil
}

// Limit returns the bytes that the cache may take.
func Limit() (int64, error) {
	text := cmp.Or(os.Getenv("ESPALIER_CACHE_LIMIT"), "10GiB")
	limit, err := units.ParseBytes(text)
	if err != nil {
		return 0, fault.Input("ESPALIER_CACHE_LIMIT is %q: %w", text, err)
	}
	return limit, nil
}

// Lock returns the path of an entry, which may not exist yet, and keeps other processes from it until unlock is called,
// so that only one of them does the work of making it. The key is a hash in hex, with any words after a dash. The entry is
// the file or folder at the path, or for a corpus the path with ".tokens". If it is new, unlock makes room for it.
func Lock(kind, key string) (path string, unlock func(), err error) {
	limit, err := Limit()
	if err != nil {
		return "", nil, err
	}
	home, err := Home()
	if err != nil {
		return "", nil, err
	}
	path, release, err := LockIn(filepath.Join(home, kind), key)
	if err != nil {
		return "", nil, err
	}
	isNew := len(existing(path, finishedSuffixes)) == 0
	return path, func() {
		defer release()
		if isNew {
			makeRoom(home, path, limit)
		}
	}, nil
}

// LockIn is Lock in a folder that the user has named and looks after. Nothing is ever removed from it.
func LockIn(folder, key string) (path string, unlock func(), err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", nil, err
	}
	path = filepath.Join(folder, key)
	lock := flock.New(path + lockSuffix)
	if err := lock.Lock(); err != nil {
		return "", nil, err
	}
	_ = os.Chtimes(lock.Path(), time.Time{}, time.Now()) // It records the last use, and at worst the entry goes early.
	return path, func() { _ = lock.Close() }, nil
}
