package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/gitsync-hcp/gitsync/internal/decide/revoke"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// This file finds out which commit a verdict is asked for, and whether that has been applied.

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// askedCommit returns what is known of --ref, or of HEAD in a checkout of the synced repository.
// It returns the zero value if there is neither.
func (a *app) askedCommit(ctx context.Context, records revoke.Records) (revoke.Asked, error) {
	applied, isHash := records.Instance().Commit, commitHash.MatchString(a.ref)
	if isHash && a.ref == applied {
		return revoke.Asked{Commit: applied, IsApplied: true}, nil
	}
	repository, err := a.openRepository()
	if err != nil {
		return revoke.Asked{}, err
	}
	defer repository.Close()
	if a.ref == "" && !repository.HasWorkingTree() {
		return revoke.Asked{}, nil
	}

	commit, err := repository.Resolve(ctx, a.ref)
	switch {
	case a.ref == "" && errors.Is(err, source.ErrNoCommits):
		return revoke.Asked{}, nil
	case err != nil && isHash:
		return revoke.Asked{Commit: a.ref, Obstacle: "it is not the applied commit, and there is no history here that " +
			"has it; wait, ask in a checkout of the repository after git fetch, or give its URL as --repo"}, nil
	case err != nil:
		return revoke.Asked{}, fmt.Errorf("cannot tell which commit %s is: %w; or give --ref a full hash",
			cmp.Or(a.ref, "HEAD"), err)
	case a.ref == "" && !isSyncedRepository(repository, commit, records):
		return revoke.Asked{}, nil
	}
	return compareWithApplied(ctx, repository, commit, applied), nil
}

// isSyncedRepository reports whether a checkout has a commit or a file that the records name.
// A shallow clone, or one that has not fetched lately, may have only the files.
func isSyncedRepository(repository *source.Repository, head string, records revoke.Records) bool {
	commits := map[string]bool{records.Instance().Commit: true}
	for _, cluster := range records.Clusters() {
		for _, wanted := range cluster.Wanted {
			commits[wanted.Commit] = true
		}
	}
	for commit := range commits {
		if has, _ := repository.Contains(commit, commit); has {
			return true
		}
	}
	var files []string
	for _, entry := range records.Inventory().All {
		files = append(files, entry.File)
	}
	has, err := repository.HasAnyFile(head, files)
	return has || err != nil // Only a repository that can be read is known to be another.
}

func compareWithApplied(ctx context.Context, repository *source.Repository, commit, applied string) revoke.Asked {
	asked := revoke.Asked{Commit: commit}
	if applied == "" {
		asked.Obstacle = "no commit has been applied, only a directory; sync from the repository"
		return asked
	}
	_, err := repository.Resolve(ctx, applied) // A remote repository fetches it.
	if err == nil {
		asked.IsApplied, err = repository.Contains(applied, commit)
	}
	switch {
	case err != nil:
		asked.Obstacle = fmt.Sprintf("the history here does not show whether the applied commit %.12s contains it; "+
			"push it, and run git fetch (with --unshallow in a shallow clone)", applied)
	case !asked.IsApplied:
		asked.Obstacle = fmt.Sprintf("the applied commit %.12s does not contain it; push or merge it, and wait for "+
			"the sync. After a squash or rebase, name the commit that landed with --ref", applied)
	}
	return asked
}
