package live

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// CheckIdentity returns an error unless this is the management cluster that a profile is written for.
func (c *Cluster) CheckIdentity(ctx context.Context, wanted fleet.ManagementCluster) error {
	if wanted.ID == "" {
		return nil
	}
	if c.uid.Load() == nil {
		namespace, err := c.Core.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("managementCluster.id cannot be checked: %w", c.Explain(err))
		}
		c.uid.Store(new(string(namespace.UID)))
	}
	if uid := *c.uid.Load(); uid != wanted.ID {
		return fmt.Errorf("the profile's managementCluster.id is %s, and this cluster's is %s, so nothing is applied; "+
			"check --context and --path, or correct the ID if the cluster was rebuilt", wanted.ID, uid)
	}
	return nil
}
