package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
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
