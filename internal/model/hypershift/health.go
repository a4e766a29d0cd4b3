package hypershift

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// IdentityProviders is the condition that tells whether the control plane can use those in its OAuth configuration.
const IdentityProviders = "ValidIDPConfiguration"

// symptom is a condition in the status that means ill health.
type symptom struct{ condition, status string }

var (
	controlPlaneSymptoms = []symptom{
		{"Available", "False"}, {"Degraded", "True"}, {"ClusterVersionReleaseAccepted", "False"},
		{"ValidConfiguration", "False"}, {IdentityProviders, "False"},
	}
	// workloadSymptoms are true of any cluster without nodes.
	workloadSymptoms = []symptom{{"ClusterVersionSucceeding", "False"}, {"ClusterVersionFailing", "True"}}
	// refusalSymptoms come last, since an upgrade takes them for a Refusal.
	refusalSymptoms = []symptom{{"ValidReleaseImage", "False"}, {"ReconciliationSucceeded", "False"}}
	clusterSymptoms = slices.Concat(controlPlaneSymptoms, workloadSymptoms, refusalSymptoms)
	poolSymptoms    = []symptom{{"Ready", "False"}, {"AllNodesHealthy", "False"}}
	// comingOrGoing are Cluster API's reasons for a machine that has no healthy node because the pool is scaling.
	comingOrGoing = []string{"WaitingForNodeRef", "NodeProvisioning", "Deleting", "Deleted"}
)

// Ailment returns the condition that shows the cluster, or the given pool of it, to be unwell, if there is one.
// It looks past the conditions that are excused.
func (h Hosted) Ailment(member tree.Map, excused ...string) (Condition, bool) {
	if tree.String(member, "kind") == HostedCluster {
		if h.HasNoNodes {
			return firstOf(member, slices.Concat(controlPlaneSymptoms, refusalSymptoms), excused...)
		}
		return firstOf(member, clusterSymptoms, excused...)
	}
	if stall, isStalled := FailedValidation(member); isStalled || !needsNodes(member) {
		return stall, isStalled // The operator calls an empty pool not ready.
	}
	return firstOf(member, poolSymptoms, excused...)
}

func firstOf(member tree.Map, symptoms []symptom, excused ...string) (Condition, bool) {
	for _, symptom := range symptoms {
		condition := ConditionOf(member, symptom.condition)
		isOnlyScaling := !slices.ContainsFunc(strings.Split(condition.Reason, ","), func(reason string) bool {
			return !slices.Contains(comingOrGoing, reason)
		})
		if condition.Status == symptom.status && !isOnlyScaling && !slices.Contains(excused, symptom.condition) {
			return condition, true
		}
	}
	return Condition{}, false
}

// IsRefusal reports whether an Ailment is no more than the operator's failing to get on with the spec.
func (c Condition) IsRefusal() bool {
	return slices.Contains(refusalSymptoms, symptom{c.Type, c.Status})
}

// WhyHealthIsUnknown says what keeps the lack of an Ailment from being good news, or returns "".
func WhyHealthIsUnknown(member tree.Map) string {
	witnesses := []string{"Ready", "AllNodesHealthy"} // The operator keeps only the second current in a pause.
	isCluster := tree.String(member, "kind") == HostedCluster
	if isCluster {
		witnesses = []string{"Available"}
	}
	hasWord := func(name string) bool {
		condition := ConditionOf(member, name)
		return condition.Current && (condition.Status == "True" || condition.Status == "False")
	}
	switch {
	case !isCluster && !needsNodes(member):
		return ""
	case !HasOperator(member):
		return "the operator has never reported on it"
	case ConditionOf(member, "Degraded").Status == "Unknown" || !slices.ContainsFunc(witnesses, hasWord):
		return "the operator has not said how it is with its present spec"
	}
	return ""
}

// isTimed reports whether anything reads when a condition came to have its status.
func isTimed(name, status string) bool {
	return name == "Degraded" || slices.Contains(clusterSymptoms, symptom{name, status}) ||
		slices.Contains(poolSymptoms, symptom{name, status}) || status != "True" && slices.Contains(poolValidations, name)
}
