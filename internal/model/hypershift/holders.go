package hypershift

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const (
	// RestartAnnotation, when it changes on a HostedCluster, restarts every pod of its control plane.
	RestartAnnotation = prefix + "restart-date"
	// KeepPullSecretAnnotation on a HostedCluster stops the updates of the hosted cluster's own pull secret.
	KeepPullSecretAnnotation = prefix + "ensureexists-pullsecret-reconcile"
	// KarpenterLabel is on each Node that Karpenter has made.
	KarpenterLabel = "karpenter.sh/nodepool"

	// SyncerSource is the Secret from which the syncer writes each Node's pull secret. Where the hosted cluster has
	// credentials of its own to add, the syncer takes SyncerMerged, which is made from the two.
	SyncerSource = "original-pull-secret"
	SyncerMerged = "global-pull-secret"

	hostedConfigNamespace = "openshift-config"
)

// HostedCopy is a place inside a hosted cluster where the control plane may keep a copy of a source.
type HostedCopy struct{ Namespace, Name string }

// HostedCopies lists the places of the source's copies. Which of them exist depends on the release.
func (r Reference) HostedCopies() []HostedCopy {
	switch {
	case r.Path == PullSecretPath:
		return []HostedCopy{
			{SyncerNamespace, SyncerSource}, {hostedConfigNamespace, "pull-secret"}, {"openshift", "pull-secret"},
		}
	case r.Path == TrustBundlePath:
		return []HostedCopy{{hostedConfigNamespace, "user-ca-bundle"}}
	case r.Path == ProxyCAPath:
		return []HostedCopy{{hostedConfigNamespace, r.Name}, {"openshift-controller-manager", "openshift-user-ca"}}
	case strings.HasPrefix(r.Path, "spec.configuration.") && r.Copy != NotCopied:
		return []HostedCopy{{hostedConfigNamespace, r.Name}}
	}
	return nil
}

// KeepsHostedPullSecret reports whether the cluster has KeepPullSecretAnnotation.
func KeepsHostedPullSecret(cluster tree.Map) bool {
	return tree.Get(cluster, "metadata", "annotations", KeepPullSecretAnnotation) != nil
}

// MountedNames lists the objects of the control-plane namespace through which a pod may read the source.
func (r Reference) MountedNames() []string {
	if r.Path == TrustBundlePath || r.Path == ProxyCAPath {
		return []string{r.CopyName(), ManagedBundle}
	}
	return []string{r.CopyName()}
}

// KindOfReference returns the kind of source that a HostedCluster names at the path of any of its references.
func KindOfReference(path string) string {
	if strings.Contains(path, "[") {
		path = listIndex.ReplaceAllString(path, ".*")
	}
	return cmp.Or(kindsByPath[path], Secret)
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

var kindsByPath = func() map[string]string {
	kinds := map[string]string{}
	for _, role := range clusterRoles {
		kinds["spec."+role.at+".name"] = role.Kind
	}
	return kinds
}()

// UsesKarpenter reports whether the cluster makes Nodes that belong to no NodePool.
func UsesKarpenter(cluster tree.Map) bool {
	return tree.String(cluster, "spec", "autoNode", "provisionerConfig", "name") == "Karpenter"
}
