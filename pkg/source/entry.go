package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
)

type entryKind int

const (
	regularFile entryKind = iota
	directory
	// link is a symbolic link or a submodule. Neither is ever followed.
	link
)

var errTooLarge = fmt.Errorf("the file is larger than %d MiB; split or exclude it", yamldoc.MaxFileSize>>20)

// entry is a file or directory of a commit, a working tree or a merge.
type entry struct {
	name string
	kind entryKind
	// hash is Git's, and zero where it is not known without reading.
	hash plumbing.Hash
	// list returns a directory's entries, sorted by name.
	list func() ([]*entry, error)
	read func() ([]byte, error)
}

func sortEntries(entries []*entry) []*entry {
	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.name, b.name) })
	return entries
}

func findEntry(entries []*entry, name string) *entry {
	byName := func(e *entry, name string) int { return strings.Compare(e.name, name) }
	if i, found := slices.BinarySearchFunc(entries, name, byName); found {
		return entries[i]
	}
	return nil
}

// find returns the entry at a clean relative path, or nil.
func (e *entry) find(relative string) (*entry, error) {
	for name := range strings.SplitSeq(relative, "/") {
		if name == "." || name == "" {
			continue
		}
		if e == nil || e.kind != directory {
			return nil, nil
		}
		entries, err := e.list()
		if err != nil {
			return nil, err
		}
		e = findEntry(entries, name)
	}
	return e, nil
}

// sameAs reports whether the entry is known to have the given content.
func (e *entry) sameAs(hash plumbing.Hash) bool {
	return !hash.IsZero() && e.hash == hash
}

// workingTree returns the top of a directory on disk. repository is nil for a plain directory.
func workingTree(top string, repository *gitStore) *entry {
	tracked := sync.OnceValue(func() map[string]bool { return repository.trackedPaths() })
	var visit func(relative string, ignores []gitignore.Pattern) *entry
	visit = func(relative string, ignores []gitignore.Pattern) *entry {
		return &entry{name: path.Base(relative), kind: directory, list: sync.OnceValues(func() ([]*entry, error) {
			onDisk := filepath.Join(top, relative)
			items, err := os.ReadDir(onDisk)
			if err != nil {
				return nil, err
			}
			if repository != nil {
				ignores = slices.Concat(ignores, readIgnores(onDisk, relative))
			}
			var entries []*entry
			for _, item := range items {
				child := path.Join(relative, item.Name())
				matchesIgnore := len(ignores) > 0 &&
					gitignore.NewMatcher(ignores).Match(strings.Split(child, "/"), item.IsDir())
				ignored := matchesIgnore && !tracked()[child]
				switch {
				case ignored || item.Name() == ".git":
				case item.IsDir():
					entries = append(entries, visit(child, ignores))
				case item.Type().IsRegular():
					read := func() ([]byte, error) { return readBounded(filepath.Join(top, child)) }
					entries = append(entries, &entry{name: item.Name(), read: read})
				default:
					entries = append(entries, &entry{name: item.Name(), kind: link})
				}
			}
			return entries, nil
		})}
	}
	return visit(".", nil)
}

func readIgnores(onDisk, relative string) []gitignore.Pattern {
	text, err := os.ReadFile(filepath.Join(onDisk, ".gitignore"))
	if err != nil {
		return nil
	}
	var domain []string
	if relative != "." {
		domain = strings.Split(relative, "/")
	}
	var patterns []gitignore.Pattern
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, domain))
		}
	}
	return patterns
}

func readBounded(file string) ([]byte, error) {
	if info, err := os.Stat(file); err == nil && info.Size() > yamldoc.MaxFileSize {
		return nil, errTooLarge
	}
	text, err := os.ReadFile(file)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%w; make it readable", pathErr.Err)
	}
	return text, err
}
