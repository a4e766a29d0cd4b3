package released_test

import (
	"time"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Each declaration compiles only while a part of package plan has the type that it was released with.

var (
	_ = (*string)(new(plan.Action))
)

var _ func(plan.Action) bool = plan.Action.Rolls

var (
	_ *string             = &new(plan.Alias).Path
	_ *string             = &new(plan.Alias).Git
	_ *string             = &new(plan.Alias).Live
	_ map[plan.Alias]bool // It is comparable.
)

var _ func(*fleet.Snapshot, *fleet.Snapshot, plan.Options) *plan.Plan = plan.Between

var (
	_ *string       = &new(plan.Change).Object
	_ *plan.Action  = &new(plan.Change).Action
	_ *string       = &new(plan.Change).File
	_ *[]plan.Field = &new(plan.Change).Fields
	_ *bool         = &new(plan.Change).Drift
	_ *bool         = &new(plan.Change).Uncertain
	_ *string       = &new(plan.Change).Held
)

var (
	_ *string         = &new(plan.Cluster).Namespace
	_ *string         = &new(plan.Cluster).Name
	_ *[]string       = &new(plan.Cluster).Restarts
	_ *[]plan.Alias   = &new(plan.Cluster).Aliases
	_ *[]plan.Partial = &new(plan.Cluster).Partial
)

var (
	_ = (*string)(new(plan.Effect))
)

var _ func(...fleet.Problem) *plan.Plan = plan.Empty

var (
	_ *string             = &new(plan.Field).Path
	_ *any                = &new(plan.Field).Before
	_ *any                = &new(plan.Field).After
	_ *bool               = &new(plan.Field).Sensitive
	_ *plan.Effect        = &new(plan.Field).Effect
	_ map[plan.Field]bool // It is comparable.
)

var (
	_ *[]*fleet.CRD = &new(plan.Options).CRDs
	_ *time.Time    = &new(plan.Options).Now
)

var (
	_ *string               = &new(plan.Partial).Object
	_ *string               = &new(plan.Partial).Path
	_ *string               = &new(plan.Partial).Lacking
	_ map[plan.Partial]bool // It is comparable.
)

var (
	_ *int            = &new(plan.Plan).FormatVersion
	_ *string         = &new(plan.Plan).From
	_ *string         = &new(plan.Plan).To
	_ *plan.Summary   = &new(plan.Plan).Summary
	_ *[]plan.Change  = &new(plan.Plan).Changes
	_ *[]plan.Pool    = &new(plan.Plan).Pools
	_ *[]plan.Cluster = &new(plan.Plan).Clusters
	_ *[]plan.Rollout = &new(plan.Plan).Rollouts
	_ *fleet.Problems = &new(plan.Plan).Problems
	_ *[]plan.Field   = &new(plan.Plan).ProfileChanges
)

var _ func(*plan.Plan, []plan.Change, ...fleet.Problem) = (*plan.Plan).Add

var _ func(*plan.Plan) bool = (*plan.Plan).Rolls

var (
	_ *string        = &new(plan.Pool).Namespace
	_ *string        = &new(plan.Pool).Name
	_ *string        = &new(plan.Pool).Cluster
	_ *int           = &new(plan.Pool).Nodes
	_ **int          = &new(plan.Pool).MinNodes
	_ *plan.Action   = &new(plan.Pool).Action
	_ *bool          = &new(plan.Pool).StockRollout
	_ *string        = &new(plan.Pool).Held
	_ *bool          = &new(plan.Pool).Certain
	_ *[]plan.Reason = &new(plan.Pool).Reasons
	_ *int           = &new(plan.Pool).AtATime
	_ *int           = &new(plan.Pool).Waves
	_ *string        = &new(plan.Pool).Rollout
	_ *plan.When     = &new(plan.Pool).When
)

var (
	_ *string              = &new(plan.Reason).Code
	_ *string              = &new(plan.Reason).Object
	_ *string              = &new(plan.Reason).Path
	_ *string              = &new(plan.Reason).Message
	_ *string              = &new(plan.Reason).Hint
	_ map[plan.Reason]bool // It is comparable.
)

var (
	_ *string    = &new(plan.Rollout).ID
	_ *[]string  = &new(plan.Rollout).Clusters
	_ *[]string  = &new(plan.Rollout).Pools
	_ *int       = &new(plan.Rollout).Nodes
	_ *plan.When = &new(plan.Rollout).When
	_ *string    = &new(plan.Rollout).Message
)

var (
	_ *int                  = &new(plan.Summary).NodesReplaced
	_ *int                  = &new(plan.Summary).PoolsReplaced
	_ *int                  = &new(plan.Summary).NodesRebooted
	_ *int                  = &new(plan.Summary).PoolsRebooted
	_ *bool                 = &new(plan.Summary).UpTo
	_ *int                  = &new(plan.Summary).InPlace
	_ *int                  = &new(plan.Summary).Creations
	_ *int                  = &new(plan.Summary).Deletions
	_ *int                  = &new(plan.Summary).Errors
	_ *int                  = &new(plan.Summary).Warnings
	_ map[plan.Summary]bool // It is comparable.
)

var (
	_ = (*string)(new(plan.When))
)
