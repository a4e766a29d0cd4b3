package source

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"k8s.io/utils/lru"

	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
)

var errDamaged = errors.New("a Git object is missing or damaged")

// gitStore reads objects from a repository on disk.
type gitStore struct {
	location string
	// listings holds decoded trees. It has room for a large fleet's directories and a few commits' changes.
	listings *lru.Cache

	// mutex guards go-git's storage, which is not safe for concurrent use.
	mutex      sync.Mutex
	repository *git.Repository
	storage    *filesystem.Storage
}

func newGitStore(location string) *gitStore {
	return &gitStore{location: location, listings: lru.New(8192)}
}

// openLocal finds the repository that holds a directory. It returns no store for a plain directory,
// no working tree for a bare repository, and the directory's path from the top.
func openLocal(location string) (store *gitStore, workingTree, relative string, err error) {
	location, err = filepath.Abs(location)
	if err != nil {
		return nil, "", "", err
	}
	if info, err := os.Stat(location); err != nil || !info.IsDir() {
		return nil, "", "", fmt.Errorf("the repository %s is no directory here; give a directory, or an https:// or ssh:// URL", location)
	}
	exists := func(parts ...string) bool {
		_, err := os.Stat(filepath.Join(parts...))
		return err == nil
	}
	if exists(location, "HEAD") && exists(location, "objects") && !exists(location, ".git") {
		return newGitStore(location), "", "", nil
	}
	for top := location; ; top = filepath.Dir(top) {
		if exists(top, ".git") {
			relative, err := filepath.Rel(top, location)
			return newGitStore(top), top, filepath.ToSlash(relative), err
		}
		if top == filepath.Dir(top) {
			return nil, location, "", nil
		}
	}
}

// use runs work on the open repository.
func (s *gitStore) use(work func(*git.Repository) error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.repository == nil {
		plain, err := git.PlainOpenWithOptions(s.location, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
		if err != nil {
			return fmt.Errorf("%w: opening %s: %w", errDamaged, s.location, err)
		}
		// The default storage reopens a pack for every object and caches 96 MiB.
		s.storage = filesystem.NewStorageWithOptions(plain.Storer.(*filesystem.Storage).Filesystem(), cache.NewObjectLRU(4*cache.MiByte),
			filesystem.Options{MaxOpenDescriptors: 8, LargeObjectThreshold: yamldoc.MaxFileSize})
		s.repository = &git.Repository{Storer: s.storage}
	}
	return work(s.repository)
}

// close forgets the open packs. The next read finds those that another process has written since.
func (s *gitStore) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.storage != nil {
		_ = s.storage.Close() // Nothing was written through these descriptors.
	}
	s.repository, s.storage = nil, nil
}

func (s *gitStore) resolve(revision string) (plumbing.Hash, error) {
	var hash *plumbing.Hash
	var empty bool
	attempt := func(repository *git.Repository) (err error) {
		if hash, err = repository.ResolveRevision(plumbing.Revision(revision)); err != nil {
			_, headErr := repository.Head()
			empty = revision == "HEAD" && errors.Is(headErr, plumbing.ErrReferenceNotFound)
		}
		return err
	}
	if s.use(attempt) == nil {
		return *hash, nil
	}
	s.close()
	switch err := s.use(attempt); {
	case err == nil:
		return *hash, nil
	case errors.Is(err, errDamaged):
		return plumbing.ZeroHash, err
	case empty:
		return plumbing.ZeroHash, fmt.Errorf("%w on the current branch of %s; commit the manifests, or name a branch", ErrNoCommits, s.location)
	}
	return plumbing.ZeroHash, fmt.Errorf("the repository has no revision %q; name a branch, tag or commit that exists (a shallow clone may lack it)", revision)
}

func (s *gitStore) branch(revision string) (found plumbing.ReferenceName) {
	_ = s.use(func(repository *git.Repository) error {
		for _, name := range []plumbing.ReferenceName{plumbing.ReferenceName(revision), plumbing.NewBranchReferenceName(revision)} {
			if ref, err := repository.Reference(name, true); err == nil {
				found = ref.Name()
			}
		}
		return nil
	})
	return found
}

func (s *gitStore) commit(hash plumbing.Hash) (commit *object.Commit, err error) {
	err = s.use(func(repository *git.Repository) error {
		commit, err = repository.CommitObject(hash)
		return damaged(hash, err)
	})
	return commit, err
}

func damaged(hash plumbing.Hash, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (%.12s: %w); fetch or clone the repository again", errDamaged, hash, err)
}

func (s *gitStore) top(commit *object.Commit) *entry {
	return s.entry(object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: commit.TreeHash})
}

func (s *gitStore) entry(item object.TreeEntry) *entry {
	e := &entry{name: item.Name, hash: item.Hash}
	switch item.Mode {
	case filemode.Dir:
		e.kind, e.list = directory, func() ([]*entry, error) { return s.list(e.hash) }
	case filemode.Symlink, filemode.Submodule:
		e.kind = link
	default:
		e.read = func() ([]byte, error) { return s.read(e.hash) }
	}
	return e
}

func (s *gitStore) list(hash plumbing.Hash) ([]*entry, error) {
	if cached, ok := s.listings.Get(hash); ok {
		return cached.([]*entry), nil
	}
	var entries []*entry
	err := s.use(func(repository *git.Repository) error {
		tree, err := repository.TreeObject(hash)
		if err != nil {
			return damaged(hash, err)
		}
		for _, item := range tree.Entries {
			if item.Name != "." && item.Name != ".." && path.Base(item.Name) == item.Name {
				entries = append(entries, s.entry(item))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.listings.Add(hash, sortEntries(entries))
	return entries, nil
}

func (s *gitStore) read(hash plumbing.Hash) (text []byte, err error) {
	err = s.use(func(repository *git.Repository) error {
		blob, err := repository.BlobObject(hash)
		if err != nil {
			return damaged(hash, err)
		}
		if blob.Size > yamldoc.MaxFileSize {
			return errTooLarge
		}
		reader, err := blob.Reader()
		if err != nil {
			return damaged(hash, err)
		}
		defer reader.Close()
		text = make([]byte, blob.Size)
		_, err = io.ReadFull(reader, text)
		return damaged(hash, err)
	})
	if err == nil && plumbing.ComputeHash(plumbing.BlobObject, text) != hash {
		return nil, damaged(hash, errors.New("wrong checksum"))
	}
	return text, err
}

// trackedPaths returns the files in the index and their directories. If the index cannot be read, none count as tracked.
func (s *gitStore) trackedPaths() map[string]bool {
	tracked := map[string]bool{}
	_ = s.use(func(repository *git.Repository) error {
		index, err := repository.Storer.Index()
		if err != nil {
			return err
		}
		for _, file := range index.Entries {
			for name := file.Name; name != "." && name != "/"; name = path.Dir(name) {
				tracked[name] = true
			}
		}
		return nil
	})
	return tracked
}
