package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// ownLock matches the path of a lock that Lock made, relative to the home. The home may be any folder of the user's, so
// nothing without such a lock is ever removed.
var ownLock = regexp.MustCompile(`^(corpus|[a-z]+-v\d+)/[0-9a-f]{24,}(-\w+)?\.lock$`)

// folderGrace is how long a folder stays after its last use. A file can go while it is open, but a folder's files are opened later.
const folderGrace = 24 * time.Hour

type entry struct {
	path     string
	parts    []string
	bytes    int64
	used     time.Time
	isFolder bool
}

// These follow an entry's path, in the name of a finished entry and of what a killed process may have left.
var finishedSuffixes, unfinishedSuffixes = []string{"", ".tokens"}, []string{".unfinished", ".tokens.partial"}

func existing(path string, suffixes []string) (parts []string) {
	for _, suffix := range suffixes {
		if _, err := os.Lstat(path + suffix); err == nil {
			parts = append(parts, path+suffix)
		}
	}
	return parts
}

func measure(path string) entry {
	e := entry{path: path, parts: existing(path, slices.Concat(finishedSuffixes, unfinishedSuffixes))}
	for _, part := range e.parts {
		_ = filepath.Walk(part, func(_ string, file fs.FileInfo, err error) error {
			if err == nil {
				e.bytes, e.isFolder = e.bytes+file.Size(), e.isFolder || file.IsDir()
			}
			return nil
		})
	}
	return e
}

// entriesOf lists the entries, the least recently used first. Other processes may be removing them, so it passes over errors.
func entriesOf(home string) (entries []entry) {
	locks, _ := fs.Glob(os.DirFS(home), "*/*"+lockSuffix)
	for _, name := range locks {
		lock, err := os.Stat(filepath.Join(home, name))
		if err != nil || !ownLock.MatchString(name) {
			continue
		}
		e := measure(filepath.Join(home, strings.TrimSuffix(name, lockSuffix)))
		e.used = lock.ModTime()
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.used.Compare(b.used) })
	return entries
}

// sizes has, for each home, the bytes that this process last counted there plus those that it has added since.
var sizes = struct {
	sync.Mutex
	of map[string]int64
}{of: map[string]int64{}}

// makeRoom follows a new entry. To count a cache takes long, so a process does that for its first entry, and again only
// when its own have filled the cache.
func makeRoom(home, added string, limit int64) {
	sizes.Lock()
	defer sizes.Unlock()
	size, known := sizes.of[home]
	size += measure(added).bytes
	if !known || size > limit {
		size = trim(home, limit)
	}
	sizes.of[home] = size
}

// trim removes the least recently used entries until the rest fit. Those that are locked stay, such as the caller's own.
// It returns the bytes that are left.
func trim(home string, limit int64) int64 {
	entries, total := entriesOf(home), int64(0)
	for _, e := range entries {
		total += e.bytes
	}
	for _, e := range entries {
		if total > limit && (!e.isFolder || time.Since(e.used) > folderGrace) && e.remove() {
			total -= e.bytes
		}
	}
	return total
}

// remove spares an entry that is locked, or has been used since it was listed. The empty lock file always stays, since
// another process may be waiting for it.
func (e entry) remove() bool {
	lock := flock.New(e.path + lockSuffix)
	if held, err := lock.TryLock(); err != nil || !held {
		return false
	}
	defer func() { _ = lock.Close() }()
	if now, err := os.Stat(lock.Path()); err != nil || !now.ModTime().Equal(e.used) {
		return false
	}
	return !slices.ContainsFunc(e.parts, func(part string) bool { return os.RemoveAll(part) != nil })
}
