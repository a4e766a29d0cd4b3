package source

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/utils/diff"
	"github.com/sergi/go-diff/diffmatchpatch"
)

const diffTimeout = 5 * time.Second

// ConflictError says that two commits cannot be merged without a person.
type ConflictError struct {
	Files []string
}

func (e *ConflictError) Error() string {
	return "the branches conflict in " + strings.Join(e.Files, ", ")
}

// merge returns the three-way merge of two commits. It follows no renames, so an edit to a moved file is a conflict.
func (s *gitStore) merge(ctx context.Context, ours, theirs *object.Commit) (*entry, error) {
	var bases []*object.Commit
	if err := s.use(func(*git.Repository) (err error) {
		bases, err = ours.MergeBase(theirs)
		return damaged(theirs.Hash, err)
	}); err != nil {
		return nil, err
	}
	if len(bases) == 0 {
		return nil, errors.New("the branches share no history; branch from the base")
	}
	m := &merger{ctx: ctx}
	top, err := m.entry(".", s.top(bases[0]), s.top(ours), s.top(theirs))
	if err == nil && len(m.conflicts) > 0 {
		err = &ConflictError{Files: m.conflicts}
	}
	return top, err
}

type merger struct {
	ctx       context.Context
	conflicts []string
}

func (m *merger) entry(at string, base, ours, theirs *entry) (*entry, error) {
	same := func(a, b *entry) bool { return a == b || a != nil && b != nil && a.kind == b.kind && a.hash == b.hash }
	is := func(e *entry, kind entryKind) bool { return e != nil && e.kind == kind }
	switch {
	case m.ctx.Err() != nil:
		return nil, m.ctx.Err()
	case same(ours, theirs), same(base, theirs):
		return ours, nil
	case same(base, ours):
		return theirs, nil
	case (ours == nil || is(ours, directory)) && (theirs == nil || is(theirs, directory)):
		return m.directory(at, base, ours, theirs)
	case is(base, regularFile) && is(ours, regularFile) && is(theirs, regularFile):
		var texts [3][]byte
		for i, side := range []*entry{base, ours, theirs} {
			var err error
			if texts[i], err = side.read(); err != nil {
				return nil, err
			}
		}
		if text, clean := mergeLines(texts[0], texts[1], texts[2]); clean {
			return &entry{name: ours.name, hash: plumbing.ComputeHash(plumbing.BlobObject, text), read: func() ([]byte, error) { return text, nil }}, nil
		}
	}
	m.conflicts = append(m.conflicts, at)
	return ours, nil
}

func (m *merger) directory(at string, sides ...*entry) (*entry, error) {
	var listings [3][]*entry
	var names []string
	for i, side := range sides {
		if side == nil || side.kind != directory {
			continue
		}
		var err error
		if listings[i], err = side.list(); err != nil {
			return nil, err
		}
		for _, child := range listings[i] {
			names = append(names, child.name)
		}
	}
	slices.Sort(names)
	var children []*entry
	for _, name := range slices.Compact(names) {
		child, err := m.entry(path.Join(at, name), findEntry(listings[0], name), findEntry(listings[1], name), findEntry(listings[2], name))
		if err != nil {
			return nil, err
		}
		if child != nil {
			children = append(children, child)
		}
	}
	return &entry{name: path.Base(at), kind: directory, list: func() ([]*entry, error) { return children, nil }}, nil
}

// hunk replaces the base's bytes from start to end, which are whole lines.
type hunk struct {
	start, end int
	text       string
}

func hunks(base, edited []byte) []hunk {
	var all []hunk
	offset := 0
	for _, step := range diff.DoWithTimeout(string(base), string(edited), diffTimeout) {
		if step.Type == diffmatchpatch.DiffEqual {
			offset += len(step.Text)
			continue
		}
		if len(all) == 0 || all[len(all)-1].end != offset {
			all = append(all, hunk{start: offset, end: offset})
		}
		if last := &all[len(all)-1]; step.Type == diffmatchpatch.DiffInsert {
			last.text += step.Text
		} else {
			offset += len(step.Text)
			last.end = offset
		}
	}
	return all
}

// mergeLines applies both sides' edits. As in Git, edits that overlap or touch conflict unless they are the same.
func mergeLines(base, ours, theirs []byte) (merged []byte, clean bool) {
	if bytes.IndexByte(base, 0) >= 0 {
		return nil, false
	}
	all := slices.Concat(hunks(base, ours), hunks(base, theirs))
	slices.SortStableFunc(all, func(a, b hunk) int { return a.start - b.start })
	offset := 0
	for i, edit := range slices.Compact(all) {
		if i > 0 && edit.start <= offset {
			return nil, false
		}
		merged = append(append(merged, base[offset:edit.start]...), edit.text...)
		offset = edit.end
	}
	return append(merged, base[offset:]...), true
}
