package hypershift_test

import (
	"slices"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

func TestReadOperator(t *testing.T) {
	deployment := func(namespace, platforms string, updatedPods int64, command ...any) []tree.Map {
		container := tree.Map{"command": command, "env": []any{tree.Map{"name": "PLATFORMS_INSTALLED", "value": platforms}}}
		return []tree.Map{{
			"metadata": tree.Map{"namespace": namespace},
			"spec":     tree.Map{"template": tree.Map{"spec": tree.Map{"containers": []any{container}}}},
			"status":   tree.Map{"replicas": int64(2), "updatedReplicas": updatedPods},
		}}
	}
	kubevirt := []string{"kubevirtclusters.infrastructure.cluster.x-k8s.io"}
	for name, c := range map[string]struct {
		deployments []tree.Map
		watches     []string
		restarting  bool
	}{
		"no operator":            {},
		"in its usual namespace": {deployments: deployment("hypershift", "KubeVirt", 2), watches: kubevirt},
		"elsewhere": {
			deployments: deployment("other", "KubeVirt", 2, "/usr/bin/hypershift-operator"), watches: kubevirt,
		},
		"another product": {deployments: deployment("other", "KubeVirt", 1, "/manager")},
		"with an old pod": {deployments: deployment("hypershift", "None", 1), restarting: true},
		"with a private platform": {
			deployments: deployment("hypershift", "None", 2, "--private-platform=AWS"),
			watches:     []string{"awsendpointservices.hypershift.openshift.io"},
		},
	} {
		got := hypershift.Newest().ReadOperator(c.deployments)
		if !slices.Equal(got.Watches, c.watches) || got.Restarting != c.restarting {
			t.Errorf("%s: got %+v, want it to watch %v and restarting to be %t", name, got, c.watches, c.restarting)
		}
	}
}
