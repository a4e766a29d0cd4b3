package released_test

import (
	"context"
	"log/slog"

	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Each declaration compiles only while a part of package apply has the type that it was released with.

var _ func(*apply.Cluster) = (*apply.Cluster).Close

var _ func(*apply.Cluster) []*fleet.CRD = (*apply.Cluster).Schemas

var _ func(*apply.Cluster, context.Context, *fleet.Snapshot, apply.Scope) (*plan.Plan, error) = (*apply.Cluster).Plan

var _ func(*apply.Cluster, context.Context, *fleet.Snapshot, apply.Scope) (apply.Result, error) = (*apply.Cluster).Pass

var _ func(
	*apply.Cluster, context.Context, *fleet.Snapshot, apply.SyncOptions,
) (*plan.Plan, error) = (*apply.Cluster).Sync

var _ func(context.Context, *rest.Config, apply.Options) (*apply.Cluster, error) = apply.Connect

var (
	_ *string                                 = &new(apply.Options).Instance
	_ *string                                 = &new(apply.Options).Namespace
	_ *[]*fleet.CRD                           = &new(apply.Options).CRDs
	_ *func(step string, done int, total int) = &new(apply.Options).Progress
	_ **slog.Logger                           = &new(apply.Options).Logger
)

var (
	_ **plan.Plan           = &new(apply.Result).Plan
	_ *int                  = &new(apply.Result).Writes
	_ *bool                 = &new(apply.Result).Unfinished
	_ *bool                 = &new(apply.Result).Waiting
	_ map[apply.Result]bool // It is comparable.
)

var (
	_ = (*int)(new(apply.Scope))
)

var (
	_ *apply.Scope               = &new(apply.SyncOptions).Scope
	_ *bool                      = &new(apply.SyncOptions).Wait
	_ map[apply.SyncOptions]bool // It is comparable.
)
