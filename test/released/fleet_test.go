package released_test

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Each declaration compiles only while a part of package fleet has the type that it was released with.

var (
	_ *string                    = &new(fleet.AgentPolicy).Image
	_ *int                       = &new(fleet.AgentPolicy).BatchSize
	_ *metav1.Duration           = &new(fleet.AgentPolicy).Timeout
	_ *metav1.Duration           = &new(fleet.AgentPolicy).Soak
	_ map[fleet.AgentPolicy]bool // It is comparable.
)

var (
	_ *string                         = &new(fleet.CRD).Name
	_ *[]string                       = &new(fleet.CRD).FeatureSets
	_ *string                         = &new(fleet.CRD).File
	_ *string                         = &new(fleet.CRD).Digest
	_ *func() (map[string]any, error) = &new(fleet.CRD).Decode
)

var _ func(*fleet.CRD, string) bool = (*fleet.CRD).In

var (
	_ *[]string        = &new(fleet.CRDPolicy).Platforms
	_ *string          = &new(fleet.CRDPolicy).FeatureSet
	_ *fleet.CRDSource = &new(fleet.CRDPolicy).Source
)

var (
	_ *string                  = &new(fleet.CRDSource).Path
	_ *fleet.GitSource         = &new(fleet.CRDSource).Git
	_ map[fleet.CRDSource]bool // It is comparable.
)

var _ func() fleet.Profile = fleet.DefaultProfile

var (
	_ *string             = &new(fleet.DriftPolicy).Schedule
	_ *string             = &new(fleet.DriftPolicy).TimeZone
	_ *string             = &new(fleet.DriftPolicy).Action
	_ *[]fleet.IgnoreRule = &new(fleet.DriftPolicy).Ignore
)

var (
	_ *string                  = &new(fleet.GitSource).URL
	_ *string                  = &new(fleet.GitSource).Ref
	_ *string                  = &new(fleet.GitSource).Path
	_ map[fleet.GitSource]bool // It is comparable.
)

var (
	_ *string           = &new(fleet.ID).Group
	_ *string           = &new(fleet.ID).Kind
	_ *string           = &new(fleet.ID).Namespace
	_ *string           = &new(fleet.ID).Name
	_ map[fleet.ID]bool // It is comparable.
)

var _ func(fleet.ID) string = fleet.ID.String

var _ func(fleet.ID, fleet.ID) int = fleet.ID.Compare

var _ func(fleet.ID) bool = fleet.ID.IsCluster

var _ func(fleet.ID) bool = fleet.ID.IsPool

var _ func(fleet.ID) bool = fleet.ID.IsSource

var (
	_ *fleet.Pattern = &new(fleet.IgnoreRule).Object
	_ *[]string      = &new(fleet.IgnoreRule).Paths
)

var (
	_ *bool                        = &new(fleet.InPlacePolicy).Preflight
	_ *bool                        = &new(fleet.InPlacePolicy).RefreshBootPayload
	_ *bool                        = &new(fleet.InPlacePolicy).NoExecuteTaints
	_ *metav1.Duration             = &new(fleet.InPlacePolicy).NoExecuteInterval
	_ *fleet.AgentPolicy           = &new(fleet.InPlacePolicy).Agent
	_ map[fleet.InPlacePolicy]bool // It is comparable.
)

var _ func(string, string, string) fleet.ID = fleet.NewID

var _ func(map[string]any) *fleet.Object = fleet.NewObject

var (
	_ *fleet.ID              = &new(fleet.Object).ID
	_ *map[string]any        = &new(fleet.Object).Content
	_ *string                = &new(fleet.Object).File
	_ *func(path string) int = &new(fleet.Object).Locate
	_ *bool                  = &new(fleet.Object).Encrypted
	_ *bool                  = &new(fleet.Object).Decrypted
)

var _ func(*fleet.Object) []fleet.ID = (*fleet.Object).References

var _ func(*fleet.Object) fleet.ID = (*fleet.Object).Cluster

var _ func(*fleet.Object) (fleet.ID, bool) = (*fleet.Object).Provides

var _ func(*fleet.Object, fleet.Severity, string, string, string) fleet.Problem = (*fleet.Object).Problem

var (
	_ = (*string)(new(fleet.Pattern))
)

var _ func(fleet.Pattern, string) bool = fleet.Pattern.Matches

var (
	_ *fleet.Severity        = &new(fleet.Problem).Severity
	_ *string                = &new(fleet.Problem).Code
	_ *string                = &new(fleet.Problem).Object
	_ *string                = &new(fleet.Problem).Path
	_ *string                = &new(fleet.Problem).File
	_ *int                   = &new(fleet.Problem).Line
	_ *string                = &new(fleet.Problem).Message
	_ *bool                  = &new(fleet.Problem).Waived
	_ map[fleet.Problem]bool // It is comparable.
)

var _ func(fleet.Problem) string = fleet.Problem.Place

var _ func(fleet.Problem) string = fleet.Problem.Error

var (
	_ = (*[]fleet.Problem)(new(fleet.Problems))
)

var _ func(fleet.Problems) int = fleet.Problems.Errors

var _ func(fleet.Problems) fleet.Problems = fleet.Problems.Sorted

var (
	_ *string              = &new(fleet.Profile).APIVersion
	_ *string              = &new(fleet.Profile).Kind
	_ *[]string            = &new(fleet.Profile).Roots
	_ *[]string            = &new(fleet.Profile).Exclude
	_ *[]string            = &new(fleet.Profile).ExtraKinds
	_ *fleet.CRDPolicy     = &new(fleet.Profile).CRDs
	_ *fleet.RolloutPolicy = &new(fleet.Profile).Rollouts
	_ *fleet.InPlacePolicy = &new(fleet.Profile).InPlace
	_ *fleet.PrunePolicy   = &new(fleet.Profile).Prune
	_ *fleet.DriftPolicy   = &new(fleet.Profile).Drift
	_ *[]fleet.Waiver      = &new(fleet.Profile).Waivers
)

var (
	_ *[]string = &new(fleet.PrunePolicy).Allow
	_ *int      = &new(fleet.PrunePolicy).Limit
)

var _ func(fleet.PrunePolicy, fleet.ID) bool = fleet.PrunePolicy.Allows

var (
	_ *string          = &new(fleet.RolloutPolicy).Approval
	_ *[]fleet.Window  = &new(fleet.RolloutPolicy).Windows
	_ *int             = &new(fleet.RolloutPolicy).MaxConcurrentPools
	_ *metav1.Duration = &new(fleet.RolloutPolicy).ProgressTimeout
)

var (
	_ = (*string)(new(fleet.Severity))
)

var (
	_ *string                     = &new(fleet.Snapshot).Revision
	_ *fleet.Profile              = &new(fleet.Snapshot).Profile
	_ *map[fleet.ID]*fleet.Object = &new(fleet.Snapshot).Objects
	_ *[]*fleet.CRD               = &new(fleet.Snapshot).CRDs
	_ *fleet.Problems             = &new(fleet.Snapshot).Problems
	_ *[]string                   = &new(fleet.Snapshot).Unreadable
	_ *[]fleet.ID                 = &new(fleet.Snapshot).Rejected
)

var (
	_ *string               = &new(fleet.Waiver).Code
	_ *fleet.Pattern        = &new(fleet.Waiver).Object
	_ *string               = &new(fleet.Waiver).Reason
	_ map[fleet.Waiver]bool // It is comparable.
)

var (
	_ *string               = &new(fleet.Window).Schedule
	_ *metav1.Duration      = &new(fleet.Window).Duration
	_ *string               = &new(fleet.Window).TimeZone
	_ map[fleet.Window]bool // It is comparable.
)
