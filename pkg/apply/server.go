package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/kube"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// server is the management cluster as a pass sees it: the cache for reading, and the one writer.
type server struct {
	*kube.Writer
	cluster *live.Cluster
}

func (s server) Get(id fleet.ID) *fleet.Object   { return s.cluster.Objects.Get(id) }
func (s server) All() map[fleet.ID]*fleet.Object { return s.cluster.Objects.All() }

func (s server) Machines(ctx context.Context, pool *fleet.Object) (tree.Map, error) {
	return s.cluster.Machines(ctx, pool)
}

func (s server) CoreConfigs(ctx context.Context, cluster fleet.ID) (map[string]string, error) {
	list, err := s.cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).
		Namespace(hypershift.ControlPlaneNamespace(cluster.Namespace, cluster.Name)).
		List(ctx, metav1.ListOptions{LabelSelector: hypershift.CoreConfigSelector})
	if err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for _, item := range list.Items {
		versions[item.Name] = item.ResourceVersion
	}
	return versions, nil
}
