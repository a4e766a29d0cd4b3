package source

import (
	"slices"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
)

// HasAnyFile reports whether a commit has one of these paths from the repository's top. It fetches nothing.
func (r *Repository) HasAnyFile(commit string, paths []string) (found bool, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.git == nil {
		return false, ErrNoCommits
	}
	read, err := r.git.commit(plumbing.NewHash(commit))
	if err != nil {
		return false, err
	}
	err = r.git.use(func(*git.Repository) error {
		top, err := read.Tree()
		found = err == nil && slices.ContainsFunc(paths, func(path string) bool {
			_, err := top.FindEntry(path)
			return err == nil
		})
		return damaged(read.TreeHash, err)
	})
	return found, err
}
