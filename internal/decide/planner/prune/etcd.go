package prune

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// encryptedWith returns, in order, the clusters whose etcd may have data under the key that a removed object is or
// makes. That no spec names a key proves nothing: only the operator can say that it has written all data again.
func encryptedWith(d *draft.Draft, object *draft.Object) []fleet.ID {
	secret, knownUsers := neededAs(object), strings.Fields(object.Entry.EtcdKeyOf)
	if len(knownUsers) == 0 && !looksLikeAKey(d, object) {
		return nil
	}
	var clusters []fleet.ID
	for id, cluster := range d.Observed.Objects {
		if !id.IsCluster() || id.Namespace != secret.Namespace {
			continue
		}
		keys := hypershift.AESKeySecrets(cluster.Content)
		// Where the inventory does not say whose key it was, it may have been anyone's.
		mayHaveUsedIt := slices.Contains(knownUsers, id.Name) || len(knownUsers) == 0 && len(keys) > 0
		if mayHaveUsedIt && !hypershift.NeedsOnlyActiveKey(cluster.Content) {
			clusters = append(clusters, id)
		}
	}
	slices.SortFunc(clusters, fleet.ID.Compare)
	return clusters
}

func looksLikeAKey(d *draft.Draft, object *draft.Object) bool {
	if secret := d.Before(neededAs(object)); secret != nil {
		return hypershift.MayBeAESKey(secret)
	}
	m := maker.Of(object.Before)
	return m != nil && d.Observed.Unknown.OtherObjects && m.Writes(hypershift.AESKeyKey)
}
