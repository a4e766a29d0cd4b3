package hypershift_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// settledPool returns an OpenStack pool in the zone az1, whose last rollout ended with the hashes c1 and t1.
func settledPool() tree.Map {
	return fixtures.Decode(`
metadata:
  name: web
  generation: 4
  annotations:
    hypershift.openshift.io/nodePoolCurrentConfigVersion: c1
    hypershift.openshift.io/nodePoolPlatformMachineTemplate: t1
spec: {replicas: 2, platform: {type: OpenStack, openstack: {availabilityZone: az1}}}
status: {version: 4.20.2}`)
}

// deploymentOf returns the MachineDeployment of settledPool, whose status has the given fields.
func deploymentOf(version, status string) tree.Map {
	return fixtures.Decode(`
apiVersion: cluster.x-k8s.io/` + version + `
metadata: {generation: 7}
spec:
  replicas: 2
  template: {spec: {bootstrap: {dataSecretName: user-data-web-c1}, infrastructureRef: {name: t1}, failureDomain: az1}}
status: {observedGeneration: 7, ` + status + `}`)
}

func TestEachGenerationOfAMachineDeploymentsStatus(t *testing.T) {
	const (
		olderDone  = "updatedReplicas: 2, availableReplicas: 2"
		newerDone  = "upToDateReplicas: 2, availableReplicas: 2"
		rollingOut = `, conditions: [{type: RollingOut, status: "True"}]`
	)
	for _, c := range []struct {
		name         string
		machines     string
		older, newer string
		want         hypershift.Machines
	}{
		{"both counts agree", "2", olderDone, newerDone, hypershift.Machines{Updated: 2}},
		{"there is only the older", "2", olderDone, "", hypershift.Machines{Updated: 2}},
		{
			"the newer has not dropped yet", "2", "availableReplicas: 2", newerDone,
			hypershift.Machines{Replacing: true, Awaited: "0 of 2 machines are up to date"},
		},
		{
			"the older alone has dropped", "3", "updatedReplicas: 1, availableReplicas: 2", "",
			hypershift.Machines{Updated: 1, Replacing: true, Awaited: "1 of 2 machines are up to date"},
		},
		{
			"the newer has yet to count a new machine", "2",
			"updatedReplicas: 2, availableReplicas: 1", "upToDateReplicas: 1, availableReplicas: 1",
			hypershift.Machines{Updated: 1, Awaited: "1 of 2 machines are up to date"},
		},
		{
			"the surge has not gone", "3", olderDone, newerDone + rollingOut,
			hypershift.Machines{Updated: 2, Replacing: true, Awaited: "there are 3 machines where 2 are wanted"},
		},
		{
			"only the condition knows of an old machine", "2", olderDone, newerDone + rollingOut,
			hypershift.Machines{Updated: 2, Replacing: true, Awaited: "Cluster API is still rolling out"},
		},
		{
			"the last machine has not booted", "2", olderDone, "upToDateReplicas: 2, availableReplicas: 1",
			hypershift.Machines{Updated: 2, Awaited: "1 of 2 machines are ready"},
		},
	} {
		c.want.TargetHash = "c1"
		for version, counts := range map[string]string{
			"v1beta1": "v1beta2: {" + c.newer + "}, " + c.older,
			"v1beta2": "deprecated: {v1beta1: {" + c.older + "}}, " + c.newer,
		} {
			t.Run(version+"/"+c.name, func(t *testing.T) {
				deployment := deploymentOf(version, "replicas: "+c.machines+", "+counts)
				if got := hypershift.ReadMachines(settledPool(), deployment); got != c.want {
					t.Errorf("got %+v, want %+v", got, c.want)
				}
			})
		}
	}
}

func TestWhatIsAwaitedOfMachinesThatAreAllReady(t *testing.T) {
	const (
		zone     = "spec.platform.openstack.availabilityZone"
		template = "spec.template.spec."
		noZone   = "the operator has not passed the new zone on yet"
		noWord   = "the operator has not confirmed the new machines"
	)
	for _, c := range []struct {
		name             string
		pool, deployment tree.Map
		awaited          string
		stale            bool
	}{
		{name: "nothing"},
		{name: "a new zone", pool: tree.Map{zone: "az2"}, awaited: noZone, stale: true},
		{name: "a zone that is removed", pool: tree.Map{zone: nil}, awaited: noZone, stale: true},
		{name: "no zone on either", pool: tree.Map{zone: nil}, deployment: tree.Map{template + "failureDomain": nil}},
		{name: "a platform without such zones", pool: tree.Map{"spec.platform.type": "AWS"}},
		{
			name: "a spec that is not seen yet", deployment: tree.Map{"metadata.generation": int64(8)},
			awaited: "Cluster API has not seen the change yet", stale: true,
		},
		{name: "another template", deployment: tree.Map{template + "infrastructureRef.name": "t2"}, awaited: noWord},
		{
			name:       "another configuration",
			deployment: tree.Map{template + "bootstrap.dataSecretName": "user-data-web-c2"}, awaited: noWord,
		},
		{
			name:       "no machine, and so no count",
			deployment: tree.Map{"spec.replicas": int64(0), "status": tree.Map{"observedGeneration": int64(7)}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			deployment := deploymentOf("v1beta2", "replicas: 2, upToDateReplicas: 2, availableReplicas: 2")
			got := hypershift.ReadMachines(withFields(settledPool(), c.pool), withFields(deployment, c.deployment))
			if got.Awaited != c.awaited || got.Stale != c.stale || got.Replacing {
				t.Errorf("got %+v, want %q awaited and stale %v", got, c.awaited, c.stale)
			}
		})
	}
}

func withFields(object, valuesByPath tree.Map) tree.Map {
	for path, value := range valuesByPath {
		object = tree.With(object, value, tree.ParsePath(path)...)
	}
	return object
}

func TestTheMachineSetOfAnInPlacePool(t *testing.T) {
	pool := tree.With(settledPool(), "InPlace", "spec", "management", "upgradeType")
	if kind := hypershift.MachinesKind(pool); kind != "MachineSet" {
		t.Fatalf("its machines belong to a %s", kind)
	}
	for _, c := range []struct {
		current string
		want    hypershift.Machines
	}{
		{"c1", hypershift.Machines{TargetHash: "c1", Updated: 2}},
		{"c1", hypershift.Machines{TargetHash: "c2", Replacing: true, Awaited: "its nodes are being updated in place"}},
		{"c2", hypershift.Machines{TargetHash: "c2", Awaited: "the operator has not confirmed the update"}},
	} {
		set := fixtures.Decode(`{spec: {replicas: 2}, metadata: {annotations: {
			hypershift.openshift.io/nodePoolCurrentConfigVersion: ` + c.current + `,
			hypershift.openshift.io/nodePoolTargetConfigVersion: ` + c.want.TargetHash + `}}}`)
		if got := hypershift.ReadMachines(pool, set); got != c.want {
			t.Errorf("at %s: got %+v, want %+v", c.current, got, c.want)
		}
	}
}

func TestWhichPoolsAreInMotion(t *testing.T) {
	condition := func(name, status string) any {
		return tree.Map{"type": name, "status": status, "observedGeneration": int64(4)}
	}
	with := func(conditions ...any) tree.Map { return tree.With(settledPool(), conditions, "status", "conditions") }
	updating, unready := with(condition("UpdatingVersion", "True")), with(condition("AllMachinesReady", "False"))
	failed := with(condition("UpdatingVersion", "True"), condition("ValidPlatformImage", "False"))
	fresh := withFields(updating, tree.Map{"metadata.annotations": nil, "status.version": nil})
	atRest, booting := hypershift.Machines{}, hypershift.Machines{Awaited: "1 of 2 machines are ready"}
	replacing := hypershift.Machines{Replacing: true, Awaited: "0 of 2 machines are up to date"}

	for _, c := range []struct {
		name     string
		pool     tree.Map
		machines hypershift.Machines
		want     bool
	}{
		{"a change of zone", unready, replacing, true},
		{"scaling up", unready, booting, false},
		{"the last machine of an update", updating, booting, true},
		{"conditions that outlast an update", updating, atRest, false},
		{"an update that the operator is kept from", failed, atRest, true},
		{"a new pool", fresh, booting, false},
		{"a new pool that is changed on its way up", fresh, replacing, true},
	} {
		if got := hypershift.IsInMotion(c.pool, c.machines); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
