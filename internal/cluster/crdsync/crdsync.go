// Package crdsync installs a profile's CRDs in the management cluster, and deletes those of dropped platforms.
//
// It only reads and writes: every decision is made in package crdset, and every write goes through package kube.
// Unless it is told to write, it needs no right but to read.
package crdsync

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/crdset"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Syncer keeps one cluster's CRDs. It makes one Sync at a time; the caller sees to that.
type Syncer struct {
	cluster *live.Cluster
	writer  *kube.Writer
	// lastGood lets a sync for commits alone make no request while nothing about the CRDs changes in Git.
	lastGood goodSync
}

// goodSync is a sync that left the CRDs right.
type goodSync struct {
	fingerprint string
	warnings    fleet.Problems
}

// New returns a Syncer. It makes no request.
func New(cluster *live.Cluster, writer *kube.Writer) *Syncer {
	return &Syncer{cluster: cluster, writer: writer}
}

// Options says how far a Sync goes.
type Options struct {
	// Commits and Drift say which differences to deal with: those that the source brings, and those made in the cluster.
	Commits, Drift bool
	// Rules are those of the operator.
	Rules hypershift.Rules
	// Write is false to only say what would be done.
	Write bool
	// Progress, if set, is told how many CRDs are done. It may be called from several goroutines.
	Progress func(step string, done, total int)
}

// Result is what a Sync did, or would do.
type Result struct {
	// Changes has the creations and updates by name, and then the deletions by name.
	Changes []crdset.Change
	// Problems include the failure of any single CRD.
	Problems fleet.Problems
	// Writes counts the CRDs that were applied or deleted.
	Writes int
}

// run is one Sync.
type run struct {
	*Syncer
	Options
	profile   fleet.Profile
	selected  []*fleet.CRD
	installed map[string]crdset.Installed
	result    Result
}

// Sync makes the cluster's CRDs those of the snapshot, if it has a source of CRDs. It returns once they are served.
// An error means that the cluster could not be read, or the record not written.
func (s *Syncer) Sync(ctx context.Context, snapshot *fleet.Snapshot, options Options) (Result, error) {
	if snapshot.CRDs == nil || !snapshot.Profile.CRDs.Installs() {
		return Result{}, nil
	}
	selected, problems := crdset.Select(snapshot.CRDs, snapshot.Profile.CRDs)
	unchanged := crdset.Fingerprint(snapshot.Profile, selected, options.Rules) == s.lastGood.fingerprint
	if unchanged && !options.Drift {
		return Result{Problems: append(fleet.Problems(nil), s.lastGood.warnings...)}, nil
	}
	if problems.Errors() > 0 {
		return Result{Problems: problems}, nil
	}
	r := &run{Syncer: s, Options: options, profile: snapshot.Profile, selected: selected}
	r.report(problems...)
	err := r.sync(ctx)
	return r.result, err
}

func (r *run) sync(ctx context.Context) error {
	if err := r.listInstalled(ctx); err != nil {
		return err
	}
	before := r.cluster.Records.Instance().CRDs
	records, changed := r.installAll(ctx, before)
	r.report(crdset.Incomplete(changed)...)

	operator, err := r.readOperator(ctx)
	if err != nil {
		return err
	}
	r.report(crdset.OperatorWarnings(operator, r.selected, r.installed, r.profile.CRDs.Platforms)...)
	if r.Commits {
		r.deleteDropped(ctx, operator)
	}
	if !r.Write {
		return nil
	}

	if err := r.awaitServed(ctx, changed); err != nil {
		return err
	}
	r.lastGood = goodSync{}
	if r.Commits && r.result.Problems.Errors() == 0 {
		r.lastGood = goodSync{crdset.Fingerprint(r.profile, r.selected, r.Rules), crdset.Lasting(r.result.Problems)}
	}
	if maps.Equal(records, before) {
		return nil
	}
	return r.cluster.Records.UpdateInstance(ctx, func(instance *state.Instance) { instance.CRDs = records })
}

func (r *run) report(problems ...fleet.Problem) {
	r.result.Problems = append(r.result.Problems, problems...)
}

func (r *run) listInstalled(ctx context.Context) error {
	list, err := r.cluster.Metadata.Resource(live.CRDs).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	r.installed = make(map[string]crdset.Installed, len(list.Items))
	for _, item := range list.Items {
		r.installed[item.Name] = installedAs(&item)
	}
	return nil
}

func installedAs(crd metav1.Object) crdset.Installed {
	installed := crdset.Installed{Generation: crd.GetGeneration(), Labels: crd.GetLabels()}
	for _, owner := range crd.GetOwnerReferences() {
		installed.OwnerKinds = append(installed.OwnerKinds, owner.Kind)
	}
	for _, entry := range crd.GetManagedFields() {
		installed.Managers = append(installed.Managers, entry.Manager)
	}
	return installed
}

// awaitServed waits until the CRDs are established, and has the connection discover their kinds.
func (r *run) awaitServed(ctx context.Context, crds []tree.Map) error {
	if len(crds) == 0 {
		return nil
	}
	if err := r.writer.WaitEstablished(ctx, crds); err != nil {
		return err
	}
	r.cluster.Mapper.Reset()
	return nil
}
