package hypershift

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const (
	// OperatorDeployment is the name of the operator's Deployment, in whatever namespace it is installed.
	OperatorDeployment = "operator"

	// InstallerManager is the field manager under which HyperShift's installer applies the CRDs.
	InstallerManager = "hypershift"

	operatorNamespace = "hypershift"
	platformsVariable = "PLATFORMS_INSTALLED"
)

// Operator is what the HyperShift operator's Deployment says of it. The zero value stands for no operator.
type Operator struct {
	// Watches names the platform CRDs without which it crash-loops.
	Watches []string
	// Restarting is set while pods with older settings may still run.
	Restarting bool
	// IgnoresPlatforms is set if its release may be one that watches every platform, whatever it is told.
	IgnoresPlatforms bool
}

// ReadOperator reads the Deployments that are named OperatorDeployment, and passes over those of other products.
func (r Rules) ReadOperator(deployments []tree.Map) Operator {
	operator := Operator{IgnoresPlatforms: r.MayWatchAllPlatforms()}
	if operator.IgnoresPlatforms {
		operator.Watches = OperatorWatches("", "")
	}
	for _, deployment := range deployments {
		container := operatorContainer(deployment)
		if container == nil {
			continue
		}
		watches := OperatorWatches(variable(container, platformsVariable), option(container, "--private-platform"))
		operator.Watches = append(operator.Watches, watches...)
		operator.Restarting = operator.Restarting || isRestarting(deployment)
	}
	slices.Sort(operator.Watches)
	operator.Watches = slices.Compact(operator.Watches)
	return operator
}

// HowToLimit says what it takes for the operator to watch only the given platforms.
func (o Operator) HowToLimit(platforms []string) string {
	setting := "set " + platformsVariable + "=" + PlatformsInstalled(platforms) + " on its Deployment"
	if !o.IgnoresPlatforms {
		return setting
	}
	return "up to 4.19 and v0.1.58 it watches every platform whatever it is told, so keep all platforms' CRDs until " +
		"it is upgraded and operator.version says so, and then " + setting
}

// operatorContainer returns the container that runs the HyperShift operator, or nil.
func operatorContainer(deployment tree.Map) tree.Map {
	inUsualNamespace := tree.String(deployment, "metadata", "namespace") == operatorNamespace
	for _, container := range tree.List(deployment, "spec", "template", "spec", "containers") {
		runsOperator := strings.Contains(strings.Join(commandLine(container), " "), "hypershift-operator")
		if inUsualNamespace || runsOperator {
			return tree.Object(container)
		}
	}
	return nil
}

func commandLine(container any) []string {
	return slices.Concat(tree.Strings(container, "command"), tree.Strings(container, "args"))
}

// variable returns the last value that a container gives an environment variable, or "".
func variable(container tree.Map, name string) string {
	var value string
	for _, entry := range tree.List(container, "env") {
		if tree.String(entry, "name") == name {
			value = tree.String(entry, "value")
		}
	}
	return value
}

// option returns the last value that a container's command line gives in the form name=value, or "".
func option(container tree.Map, name string) string {
	var value string
	for _, argument := range commandLine(container) {
		if given, found := strings.CutPrefix(argument, name+"="); found {
			value = given
		}
	}
	return value
}

func isRestarting(deployment tree.Map) bool {
	pods := tree.Int(deployment, "status", "replicas")
	changeUnseen := tree.Int(deployment, "status",
		"observedGeneration") < tree.Int(deployment, "metadata", "generation")
	oldPodsRemain := tree.Int(deployment, "status", "updatedReplicas") < pods
	return pods > 0 && (changeUnseen || oldPodsRemain)
}
