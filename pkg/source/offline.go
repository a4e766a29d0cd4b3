package source

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// This file lets one process fetch, with the credentials, while another reads what was fetched, without them.

// OfflineOptions returns options with which another process can read the commits that Resolve has returned.
// They hold no credential or key.
func (r *Repository) OfflineOptions() (Options, error) {
	if r.git == nil {
		return Options{}, ErrNoCommits
	}
	location, err := filepath.Abs(r.git.location)
	return Options{Location: location, Path: r.base, Roots: r.options.Roots, SkipGitCRDs: true}, err
}

// GitCRDs returns the CRDs that a reader with OfflineOptions lacks: those of the other repository that a commit's
// profile names. It returns none if there is no such source, or if the profile or the source cannot be read.
func (r *Repository) GitCRDs(ctx context.Context, commit string) ([]*fleet.CRD, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.git == nil {
		return nil, ErrNoCommits
	}
	snapshot := &fleet.Snapshot{}
	err := r.retryIfDamaged(ctx, func() error {
		found, err := r.git.commit(plumbing.NewHash(commit))
		if err != nil {
			return err
		}
		top := r.git.top(found)
		snapshot.Profile, err = r.readProfile(ctx, top)
		if err != nil || snapshot.Profile.CRDs.Source.Git.URL == "" {
			return err
		}
		return r.loadCRDs(r.newLoader(ctx, top, snapshot.Profile), snapshot, false)
	})
	if _, unusable := errors.AsType[*ProfileError](err); unusable {
		return nil, nil
	}
	return snapshot.CRDs, err
}

// IsDamaged reports whether an error says that Git objects are missing or damaged.
func IsDamaged(err error) bool {
	return errors.Is(err, errDamaged)
}

// Repair clones a remote repository afresh, after a reader with OfflineOptions has found it damaged.
// It leaves a local one alone.
func (r *Repository) Repair(ctx context.Context) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.remote == nil {
		return nil
	}
	return r.remote.cloneAgain(ctx)
}
