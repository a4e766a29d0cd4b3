package released_test

import (
	"context"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// Each declaration compiles only while a part of package source has the type that it was released with.

var (
	_ *string                                = &new(source.Auth).Username
	_ *func(context.Context) (string, error) = &new(source.Auth).Password
	_ *[]byte                                = &new(source.Auth).CA
	_ *[]byte                                = &new(source.Auth).SSHKey
	_ *string                                = &new(source.Auth).SSHKeyPassphrase
	_ *string                                = &new(source.Auth).KnownHosts
)

var (
	_ *[]string = &new(source.ConflictError).Files
)

var _ func(*source.ConflictError) string = (*source.ConflictError).Error

var _ *error = &source.ErrNoCommits

var (
	_ *[]byte = &new(source.Keys).Age
	_ *[]byte = &new(source.Keys).PGP
	_ *bool   = &new(source.Keys).GnuPG
	_ *bool   = &new(source.Keys).KMS
)

var _ func(source.Options) (*source.Repository, error) = source.Open

var (
	_ *string      = &new(source.Options).Location
	_ *string      = &new(source.Options).Path
	_ *[]string    = &new(source.Options).Roots
	_ *string      = &new(source.Options).CacheDir
	_ *source.Auth = &new(source.Options).Auth
	_ *source.Keys = &new(source.Options).Keys
	_ *[][]byte    = &new(source.Options).Signers
)

var (
	_ *bool           = &new(source.ProfileError).Missing
	_ *fleet.Problems = &new(source.ProfileError).Problems
)

var _ func(*source.ProfileError) string = (*source.ProfileError).Error

var _ func(string) ([]*fleet.CRD, error) = source.ReadCRDs

var _ func(*source.Repository) = (*source.Repository).Close

var _ func(*source.Repository) bool = (*source.Repository).HasWorkingTree

var _ func(*source.Repository) bool = (*source.Repository).IsPlainDirectory

var _ func(*source.Repository, string) string = (*source.Repository).Branch

var _ func(*source.Repository, context.Context, string) (string, error) = (*source.Repository).Resolve

var _ func(*source.Repository, context.Context, string) (*fleet.Snapshot, error) = (*source.Repository).Snapshot

var _ func(
	*source.Repository, context.Context, string, fleet.Profile,
) (*fleet.Snapshot, error) = (*source.Repository).Baseline

var _ func(*source.Repository, context.Context) (*fleet.Snapshot, error) = (*source.Repository).WorkingTree

var _ func(*source.Repository, string, string) ([]string, error) = (*source.Repository).Commits

var _ func(*source.Repository, context.Context, string, string) (*fleet.Snapshot, error) = (*source.Repository).Merge
