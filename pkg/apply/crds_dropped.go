package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// checkDroppedCRDs warns of an operator that needs more than the profile selects,
// reports the CRDs of undeclared platforms, and deletes those that are allowed to go and safe to.
func (r *run) checkDroppedCRDs(ctx context.Context, selected []*fleet.CRD, installed map[string]metav1.ObjectMeta) error {
	platforms := r.snapshot.Profile.CRDs.Platforms
	setting := "PLATFORMS_INSTALLED=" + hypershift.PlatformsInstalled(platforms)
	watched, rolling, err := r.operatorWatches(ctx)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(watched), func(name string) bool {
		_, present := installed[name]
		return present || slices.ContainsFunc(selected, func(crd *fleet.CRD) bool { return crd.Name == name })
	})
	if len(missing) > 0 {
		r.report(fleet.Problem{Severity: fleet.Warning, Code: code.OperatorNeedsCRD, Path: "crds.platforms", Message: fmt.Sprintf(
			"the HyperShift operator watches %s, and crash-loops without them; set %s on its Deployment", strings.Join(missing, ", "), setting)})
	}
	if r.scope == pass.DriftOnly {
		return nil
	}

	kept := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		owner := installed[name].Labels[state.InstanceLabel]
		if hypershift.CRDSelected(name, platforms) || owner != "" && owner != r.live.Instance {
			continue
		}
		platform, id := hypershift.CRDPlatform(name), crdID(name)
		if !r.snapshot.Profile.Prune.Allows(id) {
			kept[platform] = append(kept[platform], name)
			continue
		}
		obstacle, err := r.crdInUse(ctx, name)
		switch {
		case err != nil:
			obstacle = "its objects cannot be listed (" + err.Error() + "); grant gitsync that right"
		case obstacle == "" && slices.Contains(watched, name):
			obstacle = "the HyperShift operator watches it; set " + setting + " on its Deployment"
		case obstacle == "" && rolling:
			obstacle = "the HyperShift operator is restarting; wait for it"
		}
		change := plan.Change{Object: id.String(), Action: plan.Delete}
		if obstacle != "" {
			change.Held = "error"
			r.report(fleet.Problem{Severity: fleet.Error, Code: code.DeletionNotAllowed, Object: id.String(), Message: "the CRD stays, since " + obstacle})
		} else if r.writing {
			if err := r.live.Dynamic.Resource(crdResource).Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(installed[name].UID))); err != nil && !apierrors.IsNotFound(err) {
				r.report(failure(pass.Write{ID: id}, err))
			}
			r.writes++
		}
		r.crdChanges = append(r.crdChanges, change)
	}
	for platform, names := range kept {
		r.report(fleet.Problem{Severity: fleet.Warning, Code: code.CRDNotSelected, Path: "crds.platforms", Message: fmt.Sprintf(
			"%s is not declared, but its CRDs are installed: %s; to delete one, list it in prune.allow as %s/<name>", platform, strings.Join(names, ", "), crdKind)})
	}
	return nil
}

// crdInUse says what would be lost with a CRD, or returns "".
func (r *run) crdInUse(ctx context.Context, name string) (string, error) {
	if _, err := r.live.Objects.WatchFleet(ctx); err != nil {
		return "", err
	}
	for id, object := range r.live.Objects.All() {
		if id.IsCluster() && hypershift.CRDSelected(name, []string{hypershift.Platform(object.Content)}) {
			return "a HostedCluster of its platform exists; delete that first", nil
		}
	}
	crd, err := r.live.Dynamic.Resource(crdResource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	plural, group, _ := strings.Cut(name, ".")
	for _, version := range tree.List(crd.Object, "spec", "versions") {
		if tree.Get(version, "storage") != true {
			continue
		}
		objects, err := r.live.Metadata.Resource(schema.GroupVersionResource{Group: group, Version: tree.String(version, "name"), Resource: plural}).
			List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return "", err
		}
		if len(objects.Items) > 0 {
			return fmt.Sprintf("deleting it would delete its objects, such as %s/%s; delete those first", objects.Items[0].Namespace, objects.Items[0].Name), nil
		}
	}
	return "", nil
}

// operatorWatches returns the platform CRDs that the HyperShift operator needs, and whether pods with older settings may still run.
func (r *run) operatorWatches(ctx context.Context) (crds []string, rolling bool, err error) {
	deployments, err := r.live.Core.AppsV1().Deployments("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=operator"})
	if err != nil {
		return nil, false, err
	}
	for _, deployment := range deployments.Items {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			arguments := slices.Concat(container.Command, container.Args)
			if deployment.Namespace != "hypershift" && !strings.Contains(strings.Join(arguments, " "), "hypershift-operator") {
				continue
			}
			var platforms, private string
			for _, variable := range container.Env {
				if variable.Name == "PLATFORMS_INSTALLED" {
					platforms = variable.Value
				}
			}
			for _, argument := range arguments {
				if value, found := strings.CutPrefix(argument, "--private-platform="); found {
					private = value
				}
			}
			crds, rolling = append(crds, hypershift.OperatorWatches(platforms, private)...), rolling || isRolling(deployment)
			break
		}
	}
	return crds, rolling, nil
}

func isRolling(deployment appsv1.Deployment) bool {
	status := deployment.Status
	return status.Replicas > 0 && (status.ObservedGeneration < deployment.Generation || status.UpdatedReplicas < status.Replicas)
}
