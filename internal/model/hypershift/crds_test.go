package hypershift_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var crds = sync.OnceValue(func() []*fleet.CRD {
	directory, err := testenv.CRDs()
	if err != nil {
		panic(err)
	}
	read, err := source.ReadCRDs(directory)
	if err != nil {
		panic(err)
	}
	return read
})

func TestCRDPlatform(t *testing.T) {
	for name, want := range map[string]string{
		"nodepools.hypershift.openshift.io":                                       hypershift.Core,
		"certificatesigningrequestapprovals.certificates.hypershift.openshift.io": hypershift.Core,
		"ipaddresses.ipam.cluster.x-k8s.io":                                       hypershift.Core,
		"awsendpointservices.hypershift.openshift.io":                             "AWS",
		"ibmvpcclusters.infrastructure.cluster.x-k8s.io":                          "IBMCloud",
		"ibmpowervsimages.infrastructure.cluster.x-k8s.io":                        "PowerVS",
		"agentclusters.capi-provider.agent-install.openshift.io":                  "Agent",
		"roles.openstack.k-orc.cloud":                                             "OpenStack",
		"vspheremachines.infrastructure.cluster.x-k8s.io":                         hypershift.Unclassified,
		"awsthings.example.com":                                                   hypershift.Unclassified,
	} {
		if got := hypershift.CRDPlatform(name); got != want {
			t.Errorf("CRDPlatform(%s) = %s, want %s", name, got, want)
		}
	}
}

// The counts are those of hypershift install render --limit-crd-install.
func TestCRDCounts(t *testing.T) {
	testenv.NeedCurrentCRDs(t, "the other platforms' kinds")
	for platforms, want := range map[string]int{
		"None": 21, "AWS": 30, "Azure": 33, "GCP": 25, "IBMCloud": 30, "PowerVS": 30, "KubeVirt": 25, "Agent": 24, "OpenStack": 52,
		strings.Join(hypershift.Platforms, ","): 93,
	} {
		got := 0
		for _, crd := range crds() {
			if crd.In("Default") && hypershift.CRDSelected(crd.Name, strings.Split(platforms, ",")) {
				got++
			}
		}
		if got != want {
			t.Errorf("%s selects %d CRDs, want %d", platforms, got, want)
		}
	}
}

func TestPlatformsInstalled(t *testing.T) {
	for platforms, want := range map[string]string{"None": "None", "None,AWS": "AWS", "PowerVS,IBMCloud,AWS": "AWS,IBMCloud"} {
		if got := hypershift.PlatformsInstalled(strings.Split(platforms, ",")); got != want {
			t.Errorf("PlatformsInstalled(%s) = %s, want %s", platforms, got, want)
		}
	}
}
