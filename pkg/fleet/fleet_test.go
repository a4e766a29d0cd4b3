package fleet_test

import (
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func object(t *testing.T, apiVersion, kind, spec string) *fleet.Object {
	t.Helper()
	var content map[string]any
	text := "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: a, namespace: ns}, spec: " + spec + "}"
	if err := yaml.Unmarshal([]byte(text), &content); err != nil {
		t.Fatal(err)
	}
	return fleet.NewObject(content)
}

func TestClusterAndReferences(t *testing.T) {
	const hypershift = "hypershift.openshift.io/v1beta1"
	for _, c := range []struct {
		object     *fleet.Object
		cluster    fleet.ID
		references []fleet.ID
	}{
		{object(t, hypershift, "HostedCluster", "{pullSecret: {name: pull}, sshKey: {name: ''}}"),
			fleet.NewID("HostedCluster", "ns", "a"), []fleet.ID{fleet.NewID("Secret", "ns", "pull")}},
		{object(t, hypershift, "NodePool", "{clusterName: prod, config: [{name: chrony}]}"),
			fleet.NewID("HostedCluster", "ns", "prod"), []fleet.ID{fleet.NewID("ConfigMap", "ns", "chrony")}},
		{object(t, "karpenter.sh/v1", "NodePool", "{clusterName: prod, config: [{name: chrony}]}"), fleet.ID{}, nil},
	} {
		if c.object.Cluster() != c.cluster || !slices.Equal(c.object.References(), c.references) {
			t.Errorf("%s: got %v and %v, want %v and %v",
				c.object.ID, c.object.Cluster(), c.object.References(), c.cluster, c.references)
		}
	}
}

func TestProvides(t *testing.T) {
	for _, c := range []struct{ apiVersion, kind, spec, want string }{
		{"external-secrets.io/v1", "ExternalSecret", "{target: {name: pull}}", "pull"},
		{"external-secrets.io/v1beta1", "ExternalSecret", "{}", "a"},
		{"bitnami.com/v1alpha1", "SealedSecret", "{}", "a"},
		{"example.com/v1", "ExternalSecret", "{}", ""},
	} {
		id, ok := object(t, c.apiVersion, c.kind, c.spec).Provides()
		wrongSecret := ok && id != fleet.NewID("Secret", "ns", c.want)
		if ok != (c.want != "") || wrongSecret {
			t.Errorf("%s %s provides %v, want %q", c.apiVersion, c.kind, id, c.want)
		}
	}
}

func TestProblemsSortErrorsFirstWithoutRepeats(t *testing.T) {
	warning := fleet.Problem{Severity: fleet.Warning, Message: "doubtful"}
	failure := fleet.Problem{
		Severity: fleet.Error, File: "a.yaml", Line: 3, Object: "NodePool/ns/a", Path: "spec.arch", Message: "wrong",
	}
	sorted := fleet.Problems{warning, failure, warning}.Sorted()
	if !slices.Equal(sorted, fleet.Problems{failure, warning}) || sorted.Errors() != 1 {
		t.Errorf("got %v", sorted)
	}
	if got, want := failure.Error(), "a.yaml:3 NodePool/ns/a spec.arch: wrong"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPatternMatchesWithinOnePart(t *testing.T) {
	for pattern, want := range map[fleet.Pattern]bool{
		"NodePool/ns/prod-web": true, "*/*/prod-*": true, "NodePool/*": false, "NodePool/ns/prod": false,
	} {
		if pattern.Matches("NodePool/ns/prod-web") != want {
			t.Errorf("%s: want %t", pattern, want)
		}
	}
}
