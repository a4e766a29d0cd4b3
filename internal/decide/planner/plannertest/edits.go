package plannertest

import (
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// Edits that the tests of several stages make.
var (
	// ScaleWeb rolls nothing, and ResizeWeb rolls prod-web.
	ScaleWeb  = fixtures.Set("NodePool/prod-web", "spec.replicas", "5")
	ResizeWeb = fixtures.Set("NodePool/prod-web", "spec.platform.aws.instanceType", "m6i.xlarge")
	// EditChrony rolls prod-web, prod-batch and stage-web, which share that ConfigMap.
	EditChrony = fixtures.Source("ConfigMap/chrony", "config",
		"{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: other}, "+
			"spec: {config: {ignition: {version: 3.2.0}}}}")
	// BreakWeb names a ConfigMap that does not exist.
	BreakWeb    = fixtures.Set("NodePool/prod-web", "spec.config", "[{name: typo}]")
	SuspendProd = fixtures.Set("HostedCluster/prod", "metadata.annotations", `{gitsync.hcp/suspend: "true"}`)
	EnableAgent = fixtures.Profile("inPlace: {agent: {image: registry.example.com/agent@sha256:" +
		strings.Repeat("a", 64) + "}}")
	// OwnStagePullSecret gives stage a pull secret of its own, which RenameStagePullSecret replaces.
	OwnStagePullSecret = Edits{
		fixtures.PullSecret("old", "one"), fixtures.Set("HostedCluster/stage", "spec.pullSecret.name", "old"),
	}
	RenameStagePullSecret = Edits{
		fixtures.Delete("Secret/old"), fixtures.PullSecret("new", "two"),
		fixtures.Set("HostedCluster/stage", "spec.pullSecret.name", "new"),
	}
)

// ControlledBy gives an object a controlling owner, which is written as YAML.
func ControlledBy(object, owner string) fixtures.Edit {
	return fixtures.Set(object, "metadata.ownerReferences", "[{controller: true, "+owner+"}]")
}

// Owners for ControlledBy.
const (
	ExternalSecret = "apiVersion: external-secrets.io/v1, kind: ExternalSecret, name: vault"
	StageCluster   = "apiVersion: hypershift.openshift.io/v1beta1, kind: HostedCluster, name: stage"
)

// StageSyncer gives the answer of the cluster stage to whether the pull secret syncer runs there.
func StageSyncer(answer observed.Presence) func(*observed.Observed) {
	return func(seen *observed.Observed) {
		seen.Syncers = map[fleet.ID]observed.Presence{ID("HostedCluster/stage"): answer}
	}
}
