package crdsync

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/crdset"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

var deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}

func (r *run) readOperator(ctx context.Context) (hypershift.Operator, error) {
	byName := metav1.ListOptions{FieldSelector: "metadata.name=" + hypershift.OperatorDeployment}
	list, err := r.cluster.Dynamic.Resource(deployments).List(ctx, byName)
	if err != nil {
		return hypershift.Operator{}, err
	}
	found := make([]tree.Map, len(list.Items))
	for i, item := range list.Items {
		found[i] = item.Object
	}
	return r.Rules.ReadOperator(found), nil
}

// deleteDropped reports the CRDs of undeclared platforms, and deletes those that are allowed to go and safe to.
func (r *run) deleteDropped(ctx context.Context, operator hypershift.Operator) {
	allowedToGo, warnings := crdset.Dropped(r.installed, r.profile, r.cluster.Instance, operator)
	r.report(warnings...)
	for _, name := range allowedToGo {
		crd, usage := r.usageOf(ctx, name)
		obstacle, held := crdset.Obstacle(name, usage, operator, r.profile.CRDs.Platforms)
		r.result.Changes = append(r.result.Changes, crdset.Change{ID: crdset.ID(name), Action: crdset.Delete, Held: held})
		if held {
			r.report(obstacle)
			continue
		}
		if !r.Write {
			continue
		}
		r.result.Writes++
		if err := r.writer.Delete(ctx, crd); err != nil {
			r.report(kube.Failure(crd.ID, nil, err))
		}
	}
}

// usageOf reads a CRD, and looks for what would be lost with it. The CRD is nil only if the usage has an error.
func (r *run) usageOf(ctx context.Context, name string) (*fleet.Object, crdset.Usage) {
	if _, err := r.cluster.Objects.WatchFleet(ctx); err != nil {
		return nil, crdset.Usage{Err: err}
	}
	var usage crdset.Usage
	for id, object := range r.cluster.Objects.All() {
		if id.IsCluster() {
			usage.ClusterPlatforms = append(usage.ClusterPlatforms, hypershift.Platform(object.Content))
		}
	}
	crd, err := r.cluster.Dynamic.Resource(live.CRDs).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		usage.Err = err
		return nil, usage
	}
	usage.Object, usage.Err = r.anyObjectOf(ctx, name, crdset.StorageVersion(crd.Object))
	return fleet.NewObject(crd.Object), usage
}

// anyObjectOf returns the namespace/name of one object of a CRD's kind, or "" if there is none.
func (r *run) anyObjectOf(ctx context.Context, crd, version string) (string, error) {
	plural, group, _ := strings.Cut(crd, ".")
	resource := schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
	list, err := r.cluster.Metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(list.Items) == 0 {
		return "", err
	}
	return list.Items[0].Namespace + "/" + list.Items[0].Name, nil
}
