package hypershift_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestSameValue(t *testing.T) {
	const providers = "spec.configuration.oauth.identityProviders"
	for _, row := range []struct {
		path, a, b string
		same       bool
	}{
		{"spec.nodeDrainTimeout", "90s", "1m30s", true},
		{"spec.nodeDrainTimeout", "5m", "6m0s", false},
		{"spec.nodeDrainTimeout", "0s", "null", false},
		{"spec.autoscaling.maxNodeProvisionTime", "60m", "1h", false},
		{"spec.etcd.managed.storage.persistentVolume.size", "8192Mi", "8Gi", true},
		{"spec.platform.kubevirt.compute.memory", "17179869184", `"17179869184"`, true},
		{"spec.platform.kubevirt.compute.memory", "17179869184", "16Gi", false},
		{"spec.platform.powervs.processors", `"0.5"`, `"0.50"`, false},
		{"spec.networking.machineNetwork", `[{cidr: "FD00:0::/48"}]`, `[{cidr: "fd00::/48"}]`, true},
		{"spec.nodeLabels", "{}", "null", true},
		{"spec.nodeLabels", "{a: ''}", "null", false},
		{"spec.nodeLabels.a", "''", "null", false},
		{"spec.taints", "[]", "null", true},
		{"spec.taints", "[{key: a, value: ''}]", "[{key: a}]", true},
		{"spec.tolerations", "[{key: a, tolerationSeconds: 0}]", "[{key: a}]", false},
		{"spec.replicas", "0", "null", false},
		{"spec.platform.aws.rootVolume.iops", "0", "null", true},
		{"spec.platform.aws.rootVolume.encrypted", "false", "null", false},
		{"spec.platform.kubevirt.rootVolume.persistent.storageClass", "''", "null", false},
		{"spec.platform.agent.agentLabelSelector", "{}", "null", false},
		{"spec.configuration.apiServer.tlsSecurityProfile.old", "{}", "null", false},
		{providers, "[{ldap: {url: a}}]", "[{ldap: {url: a, insecure: false, ca: {name: ''}, attributes: {}}}]", true},
		{providers, "[{ldap: {url: a}}]", "[{ldap: {url: a, insecure: true}}]", false},
		{"metadata.annotations[a]", "''", "null", false},
	} {
		values := fixtures.Decode("a: " + row.a + "\nb: " + row.b)
		if got := hypershift.SameValue(tree.ParsePath(row.path), values["a"], values["b"]); got != row.same {
			t.Errorf("%s: %s and %s are the same: %v", row.path, row.a, row.b, got)
		}
	}
}

// A newer CRD that brings another duration, quantity or free-form map fails this test until the tables have it.
func TestTheCRDsHaveNoSpellingThatIsUnknown(t *testing.T) {
	checked := 0
	var walk func(path tree.Path, node tree.Map)
	walk = func(path tree.Path, node tree.Map) {
		expect := func(at tree.Path, a, b any, same bool) {
			if checked++; hypershift.SameValue(at, a, b) != same {
				t.Errorf("%s: %q and %q should be the same: %v", at, a, b, same)
			}
		}
		isTimeout := node["type"] == "string" && strings.HasSuffix(path[len(path)-1], "Timeout")
		switch {
		case node["format"] == "duration" || isTimeout:
			expect(path, "5m", "5m0s", true)
		case strings.Contains(tree.String(node, "pattern"), "[KMGTPE]i"):
			expect(path, "1024Mi", "1Gi", true)
		case node["additionalProperties"] != nil:
			expect(path, tree.Map{}, nil, true)
			expect(path.Child("key"), "", nil, false)
		}
		for name, child := range tree.Object(node, "properties") {
			walk(path.Child(name), tree.Object(child))
		}
		if items := tree.Object(node, "items"); items != nil {
			walk(path.Item(0), items)
		}
	}
	for _, crd := range crds() {
		if crd.Name != schema.CRDName(hypershift.HostedCluster) && crd.Name != schema.CRDName(hypershift.NodePool) {
			continue
		}
		content, err := crd.Decode()
		if err != nil {
			t.Fatal(err)
		}
		spec := tree.ParsePath("spec.versions[0].schema.openAPIV3Schema.properties.spec")
		walk(tree.Path{"spec"}, tree.Object(content, spec...))
	}
	if checked < 10 {
		t.Fatalf("only %d fields were checked", checked)
	}
}

func TestOnlyUnusualSpellingsMayBeTakenOver(t *testing.T) {
	for _, base := range []string{"aws", "azure", "kubevirt", "agent", "openstack", "gcp", "powervs"} {
		for name, object := range fixtures.Base(base).Objects {
			if paths := hypershift.MayTakeOver(object); len(paths) > 0 {
				t.Errorf("%s of %s: %v", name, base, paths)
			}
		}
	}
	pool := fixtures.Decode(
		"spec: {nodeDrainTimeout: 5m, nodeVolumeDetachTimeout: 5m0s, taints: [{key: a, value: ''}]}")
	if got := fmt.Sprint(hypershift.MayTakeOver(pool)); got != "[spec.nodeDrainTimeout spec.taints]" {
		t.Errorf("got %s", got)
	}
}
