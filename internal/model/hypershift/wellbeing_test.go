package hypershift

import (
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

func TestWorkExplainsOnlyTheSymptomsThatItBrings(t *testing.T) {
	type conditions = map[string]string
	member := func(kind string, spec tree.Map, reported conditions) tree.Map {
		var listed []any
		for name, status := range reported {
			listed = append(listed, tree.Map{"type": name, "status": status, "reason": "Seen", "observedGeneration": int64(1)})
		}
		return tree.Map{
			"kind": kind, "metadata": tree.Map{"name": "a", "generation": int64(1)}, "spec": spec,
			"status": tree.Map{"conditions": listed, "replicas": int64(2)},
		}
	}
	var (
		well        = conditions{"Available": "True", "Degraded": "False"}
		lacksPod    = conditions{"Available": "True", "Degraded": "True"}
		down        = conditions{"Available": "False", "Degraded": "True"}
		badIssuer   = conditions{"Available": "True", "Degraded": "True", IdentityProviders: "False"}
		ready       = conditions{"Ready": "True", "AllNodesHealthy": "True"}
		lacksNode   = conditions{"Ready": "True", "AllNodesHealthy": "False"}
		rebootsNode = conditions{"Ready": "True", "AllNodesHealthy": "False", "UpdatingConfig": "True"}
	)
	for name, test := range map[string]struct {
		cluster, pool    conditions
		restarts, paused bool
		want             Health
	}{
		"at rest":                        {cluster: well, pool: ready, want: Healthy},
		"a pod is missing":               {cluster: lacksPod, pool: ready, want: Degraded},
		"a pod is missing in a restart":  {cluster: lacksPod, pool: ready, restarts: true, want: Progressing},
		"it is down in a restart":        {cluster: down, pool: ready, restarts: true, want: Degraded},
		"logins fail in a restart":       {cluster: badIssuer, pool: ready, restarts: true, want: Degraded},
		"a node is down in a restart":    {cluster: well, pool: lacksNode, restarts: true, want: Degraded},
		"a node is down in its update":   {cluster: well, pool: rebootsNode, want: Progressing},
		"a node is down in a paused one": {cluster: well, pool: rebootsNode, paused: true, want: Degraded},
	} {
		spec := tree.Map{"replicas": int64(2)}
		if test.paused {
			spec["pausedUntil"] = "true"
		}
		cluster, pools := member(HostedCluster, nil, test.cluster), []tree.Map{member(NodePool, spec, test.pool)}
		if got, cause := HealthOf(cluster, pools, test.restarts, time.Now()); got != test.want {
			t.Errorf("%s: it is %s (%s), want %s", name, got, cause, test.want)
		}
	}
}
