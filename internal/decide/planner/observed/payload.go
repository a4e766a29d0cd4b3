package observed

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// MayBootStale reports whether a cluster's new machines could get another pull secret or other CAs than it has among
// the given objects. It is false where gitsync does not refresh the payload, since waiting would not help.
func (o *Observed) MayBootStale(
	profile fleet.Profile, cluster fleet.ID, record *state.Cluster, objects func(fleet.ID) tree.Map,
) bool {
	live := func(id fleet.ID) tree.Map {
		if object := o.Objects[id]; object != nil {
			return object.Content
		}
		return nil
	}
	isRefreshed := profile.InPlace.RefreshBootPayload && !o.Unknown.History && record != nil && record.Managed
	if !isRefreshed || !hypershift.HasOperator(live(cluster)) {
		return false
	}
	digestAmong := func(objects func(fleet.ID) tree.Map) string {
		return o.Key.BootDigest(hypershift.BootContentOf(objects(cluster), func(kind, name string) tree.Map {
			return objects(fleet.NewID(kind, cluster.Namespace, name))
		}))
	}
	digest := digestAmong(objects)
	return digest != digestAmong(live) || record.MayServeStalePayload(digest) || o.awaitsMaker(record, live)
}

// makerPatience bounds the wait for a controller that has been asked for new content. It may be broken, or absent.
const makerPatience = 10 * time.Minute

// awaitsMaker reports whether a controller is about to replace something that the cluster's machines boot with.
func (o *Observed) awaitsMaker(record *state.Cluster, live func(fleet.ID) tree.Map) bool {
	isAtWork := func(id fleet.ID) bool { return !maker.HasDelivered(live(id)) }
	for path, wanted := range record.Wanted {
		isUnchanged := wanted.Outgoing != "" && wanted.Outgoing == record.Delivery.Sources[path].Digest
		if isUnchanged && hypershift.InBootPayload(path) && o.Now.Sub(wanted.Since) < makerPatience &&
			slices.ContainsFunc(wanted.MakersIn(record.Namespace), isAtWork) {
			return true
		}
	}
	return false
}
