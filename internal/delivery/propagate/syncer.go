package propagate

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// The planner waits for the answer about the syncer, so it gets little time, and is remembered.
const (
	syncerTimeout    = 2 * time.Second
	syncerRemembered = 30 * time.Second
)

type syncerAnswer struct {
	presence observed.Presence
	at       time.Time
}

// Syncer says whether HyperShift's pull secret syncer runs in a hosted cluster, on every Node of its Replace pools.
func (p *Propagator) Syncer(ctx context.Context, id fleet.ID) observed.Presence {
	connection, err := p.live.Guest(ctx, id)
	if errors.Is(err, errNoKubeconfig) {
		return observed.Absent
	} else if err != nil {
		return observed.NoAnswer
	}
	p.mutex.Lock()
	last := p.syncers[id]
	p.mutex.Unlock()
	if p.live.Clock().Sub(last.at) < syncerRemembered {
		return last.presence
	}

	ctx, cancel := context.WithTimeout(ctx, syncerTimeout)
	defer cancel()
	_, err = connection.AppsV1().DaemonSets(hypershift.SyncerNamespace).
		Get(ctx, hypershift.SyncerName, metav1.GetOptions{})
	presence := observed.Absent
	if err == nil {
		inReplacePool := func(node corev1.Node) bool {
			pool := fleet.NewID(hypershift.NodePool, id.Namespace, node.Labels[hypershift.PoolKey])
			return !hypershift.UpdatesInPlace(p.live.content(pool))
		}
		var uncovered *corev1.NodeList
		uncovered, err = connection.CoreV1().Nodes().
			List(ctx, metav1.ListOptions{LabelSelector: hypershift.WithoutSyncerSelector})
		if err == nil && !slices.ContainsFunc(uncovered.Items, inReplacePool) {
			presence = observed.Present
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		presence = observed.NoAnswer
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.syncers[id] = syncerAnswer{presence, p.live.Clock()}
	return presence
}
