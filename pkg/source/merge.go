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

// merge returns the three-way merge of two commits. It follows a file that one side moved
// unchanged and the other edited. If both changed it, that is a conflict, though Git might merge it.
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
	m := &merger{
		ctx:       ctx,
		tops:      [3]*entry{s.top(bases[0]), s.top(ours), s.top(theirs)},
		settled:   map[string]*entry{},
		aboveMove: map[string]bool{},
	}
	top, err := m.entry(".", m.tops[0], m.tops[1], m.tops[2])
	if err == nil && len(m.conflicts) > 0 {
		if err = m.followMoves(); err == nil {
			m.conflicts = nil
			top, err = m.entry(".", m.tops[0], m.tops[1], m.tops[2])
		}
	}
	if err == nil && len(m.conflicts) > 0 {
		err = &ConflictError{Files: m.conflicts}
	}
	return top, err
}

type merger struct {
	ctx context.Context
	// tops are the base, ours and theirs.
	tops      [3]*entry
	conflicts []string
	// settled holds the merged entry at the old and the new path of each moved file; at the old one it is nil.
	settled map[string]*entry
	// aboveMove holds the directories above each new path. They are merged entry by entry, to reach that path.
	aboveMove map[string]bool
}

// followMoves settles each conflict in which one side edited a file that the other only moved.
func (m *merger) followMoves() error {
	added := [3]map[plumbing.Hash][]string{1: {}, 2: {}}
	for side := 1; side <= 2; side++ {
		if err := m.listAdded(added[side], ".", m.tops[0], m.tops[side], newBudget(maxUntrustedBytes)); err != nil {
			return err
		}
	}
	for _, from := range m.conflicts {
		for mover, editor := range map[int]int{1: 2, 2: 1} {
			// The conflict was found by reading these directories, so the errors are known to be nil.
			base, _ := m.tops[0].find(from)
			left, _ := m.tops[mover].find(from)
			edited, _ := m.tops[editor].find(from)
			movedAway := base != nil && left == nil && len(added[mover][base.hash]) == 1
			editedInPlace := edited != nil && edited.kind == regularFile
			if !movedAway || !editedInPlace {
				continue
			}
			to := added[mover][base.hash][0]
			if taken, err := m.tops[editor].find(to); err != nil || taken != nil || m.settled[to] != nil {
				continue
			}
			m.settled[from], m.settled[to] = nil, &entry{name: path.Base(to), hash: edited.hash, read: edited.read}
			for above := path.Dir(to); above != "."; above = path.Dir(above) {
				m.aboveMove[above] = true
			}
		}
	}
	return nil
}

// listAdded gathers, by content, the files that a side has and the base has not.
func (m *merger) listAdded(added map[plumbing.Hash][]string, at string, base, side *entry, allowance *budget) error {
	allowance.spent.Add(entryCost)
	unchanged := base != nil && base.hash == side.hash
	if err := errors.Join(m.ctx.Err(), allowance.err()); err != nil || unchanged {
		return err
	}
	if side.kind != directory {
		if base == nil && side.kind == regularFile {
			added[side.hash] = append(added[side.hash], at)
		}
		return nil
	}
	children, err := side.list()
	for _, child := range children {
		var before *entry
		if before, err = base.find(child.name); err == nil {
			err = m.listAdded(added, path.Join(at, child.name), before, child, allowance)
		}
		if err != nil {
			break
		}
	}
	return err
}

func (m *merger) entry(at string, base, ours, theirs *entry) (*entry, error) {
	same := func(a, b *entry) bool {
		if a == nil || b == nil {
			return a == b
		}
		return a.kind == b.kind && a.hash == b.hash
	}
	is := func(e *entry, kind entryKind) bool { return e != nil && e.kind == kind }
	mergeable := (ours == nil || is(ours, directory)) && (theirs == nil || is(theirs, directory))
	switch outcome, isSettled := m.settled[at]; {
	case m.ctx.Err() != nil:
		return nil, m.ctx.Err()
	case isSettled:
		return outcome, nil
	case m.aboveMove[at] && mergeable:
		return m.directory(at, base, ours, theirs)
	case same(ours, theirs), same(base, theirs):
		return ours, nil
	case same(base, ours):
		return theirs, nil
	case mergeable:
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
			read := func() ([]byte, error) { return text, nil }
			return &entry{name: ours.name, hash: plumbing.ComputeHash(plumbing.BlobObject, text), read: read}, nil
		}
	}
	m.conflicts = append(m.conflicts, at)
	return ours, nil
}

func (m *merger) directory(at string, sides ...*entry) (*entry, error) {
	var contents [3][]*entry
	var names []string
	for i, side := range sides {
		if side == nil || side.kind != directory {
			continue
		}
		var err error
		if contents[i], err = side.list(); err != nil {
			return nil, err
		}
		for _, child := range contents[i] {
			names = append(names, child.name)
		}
	}
	slices.Sort(names)
	var children []*entry
	for _, name := range slices.Compact(names) {
		base, ours, theirs := findEntry(contents[0], name), findEntry(contents[1], name), findEntry(contents[2], name)
		child, err := m.entry(path.Join(at, name), base, ours, theirs)
		if err != nil {
			return nil, err
		}
		if child != nil {
			children = append(children, child)
		}
	}
	if len(children) == 0 && at != "." {
		return nil, nil // Git has no empty directories.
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
		last := &all[len(all)-1]
		if step.Type == diffmatchpatch.DiffInsert {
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
