package hypershift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// ClusterAPIGroup is the API group of Machines and what owns them.
const ClusterAPIGroup = "cluster.x-k8s.io"

// MachinesKind returns the Cluster API kind that carries out the pool's rollouts.
func MachinesKind(pool tree.Map) string {
	if UpdatesInPlace(pool) {
		return "MachineSet"
	}
	return "MachineDeployment"
}

// Machines is the state of the MachineDeployment, or for an InPlace pool the MachineSet, named after a pool.
type Machines struct {
	// TargetHash is the configuration hash that the pool is heading for.
	TargetHash string
	// Updated counts the machines of the newest spec, whether or not they have booted.
	Updated int
	// Replacing is set while there is a machine of an older spec.
	Replacing bool
	// Awaited says why they are not yet all of the pool's spec and ready. It is empty once they are.
	Awaited string
}

// ReadMachines reads the object of MachinesKind. It sees the rollouts that set no condition on the pool.
func ReadMachines(pool, machines tree.Map) Machines {
	if UpdatesInPlace(pool) {
		return readMachineSet(pool, machines)
	}
	return readMachineDeployment(pool, machines)
}

func readMachineSet(pool, set tree.Map) Machines {
	completed, _ := CompletedHashes(pool)
	state := Machines{TargetHash: annotation(set, "nodePoolTargetConfigVersion")}
	state.Replacing = state.TargetHash != annotation(set, "nodePoolCurrentConfigVersion")
	switch {
	case state.Replacing:
		state.Awaited = "its nodes are being updated in place"
	case state.TargetHash != completed:
		state.Awaited = "the operator has not confirmed the update"
	default:
		state.Updated = int(tree.Int(set, "spec", "replicas"))
	}
	return state
}

func readMachineDeployment(pool, deployment tree.Map) Machines {
	machine, status := tree.Object(deployment, "spec", "template", "spec"), tree.Object(deployment, "status")
	wanted, existing := tree.Int(deployment, "spec", "replicas"), tree.Int(status, "replicas")
	updated, available := leastCounts(deployment)
	userData := tree.String(machine, "bootstrap", "dataSecretName")
	state := Machines{
		TargetHash: strings.TrimPrefix(userData, "user-data-"+nameOf(pool)+"-"),
		Updated:    int(updated), Replacing: updated < existing,
	}
	config, template := CompletedHashes(pool)
	isOtherTemplate := template != "" && template != tree.String(machine, "infrastructureRef", "name")
	switch {
	case zoneOf(pool) != "" && zoneOf(pool) != tree.String(machine, "failureDomain"):
		state.Awaited = "the operator has not passed the new zone on yet"
	case tree.Int(status, "observedGeneration") < tree.Int(deployment, "metadata", "generation"):
		state.Awaited = "Cluster API has not seen the change yet"
	case updated < wanted || ConditionOf(deployment, "RollingOut").Status == "True":
		state.Awaited = fmt.Sprintf("%d of %d machines are up to date", updated, wanted)
	case existing != wanted:
		state.Awaited = fmt.Sprintf("there are %d machines where %d are wanted", existing, wanted)
	case available < wanted:
		state.Awaited = fmt.Sprintf("%d of %d machines are ready", available, wanted)
	case state.TargetHash != config || isOtherTemplate:
		state.Awaited = "the operator has not confirmed the new machines"
	}
	return state
}

// leastCounts returns how many machines are up to date, and how many are ready.
//
// Cluster API counts them in two ways. Either of its versions has one way at the top of the status, and may have the
// other further down. The two move seconds apart, so only the lower can be believed.
func leastCounts(deployment tree.Map) (updated, available int64) {
	status := tree.Object(deployment, "status")
	older, newer := tree.Object(status, "deprecated", "v1beta1"), status
	if tree.String(deployment, "apiVersion") == ClusterAPIGroup+"/v1beta1" {
		older, newer = status, tree.Object(status, "v1beta2")
	}
	var updatedCounts, availableCounts []int64
	if older != nil {
		updatedCounts = append(updatedCounts, tree.Int(older, "updatedReplicas"))
		availableCounts = append(availableCounts, tree.Int(older, "availableReplicas"))
	}
	// The controller of a 4.18 cluster or older does not fill in the newer counts.
	if older == nil || newer["upToDateReplicas"] != nil {
		updatedCounts = append(updatedCounts, tree.Int(newer, "upToDateReplicas"))
		availableCounts = append(availableCounts, tree.Int(newer, "availableReplicas"))
	}
	return slices.Min(updatedCounts), slices.Min(availableCounts)
}

// zoneOf returns the zone that a pool gives its MachineDeployment, on the platforms where that is no part of the
// machine template.
func zoneOf(pool tree.Map) string {
	rule := templateRules[Platform(pool)]
	if rule.failureDomain == "" {
		return ""
	}
	return tree.String(pool, "spec", "platform", rule.section, rule.failureDomain)
}
