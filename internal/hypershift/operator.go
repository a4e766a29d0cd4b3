package hypershift

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// OperatorManager is the field manager under which the HyperShift operator writes.
const OperatorManager = "hypershift-operator-manager"

const arnFromSecret = "arn-from-secret::"

var (
	arnPaths = []tree.Path{
		{"spec", "platform", "aws", "rolesRef", "nodePoolManagementARN"},
		{"spec", "platform", "aws", "rolesRef", "controlPlaneOperatorARN"},
		{"spec", "platform", "aws", "rolesRef", "kubeCloudControllerARN"},
		{"spec", "secretEncryption", "kms", "aws", "auth", "awsKms"},
	}
	tagsPath = tree.Path{"spec", "platform", "aws", "resourceTags"}

	topologySpreadPath  = annotationPath("nodepool-supports-kubevirt-topology-spread-constraints")
	canonicalImagesPath = annotationPath("canonical-data-plane-images")

	// StickyAnnotations are set by the operator on new pools; losing one rolls the pool.
	StickyAnnotations = []tree.Path{topologySpreadPath, canonicalImagesPath}

	// bookkeeping is the operator's own metadata, which exported manifests carry into Git.
	bookkeeping = []tree.Path{
		annotationPath("nodePoolCurrentConfig"), annotationPath("nodePoolCurrentConfigVersion"),
		annotationPath("nodePoolPlatformMachineTemplate"), annotationPath("HasBeenAvailable"),
		annotationPath("management-platform"), annotationPath("restored-from-backup"), annotationPath("cluster"),
		annotationPath("cluster-scheduled"), annotationPath("recommended-cluster-size"),
		{"metadata", "labels", prefix + "hosted-cluster-size"},
	}
)

// Declared remembers what Git last said of the fields that the operator rewrites.
// Once it has, the live object alone cannot tell whether Git changed.
type Declared map[string]string

// DeclaredIn returns what an object from Git says of the fields that the operator rewrites.
func DeclaredIn(desired tree.Map) Declared {
	declared := Declared{}
	for _, path := range arnPaths {
		if value := tree.String(desired, path...); strings.HasPrefix(value, arnFromSecret) {
			declared[path.String()] = value
		}
	}
	if tree.Get(desired, tagsPath...) != nil {
		declared[tagsPath.String()] = "declared"
	}
	return declared
}

// Accommodate returns what to apply so that the operator has nothing to put back.
// live is nil for a new object; owns reports whether gitsync is a manager of a live field.
func Accommodate(desired, live tree.Map, last Declared, owns func(tree.Path) bool) tree.Map {
	for _, path := range bookkeeping {
		desired = tree.Without(desired, path...)
	}
	for key := range tree.Object(desired, "metadata", "annotations") {
		if strings.HasPrefix(key, "referenced-resource."+prefix) {
			desired = tree.Without(desired, "metadata", "annotations", key)
		}
	}
	switch tree.String(desired, "kind") {
	case HostedCluster:
		return accommodateCluster(desired, live, last, owns)
	case NodePool:
		at := tree.Path{"spec", "platform", "azure", "image"}
		image, filled := tree.Object(desired, at...), tree.Object(live, at...)
		if image != nil && !azureImageComplete(image) && azureImageComplete(filled) &&
			!owns(at.Child("imageID")) &&
			(!owns(at.Child("azureMarketplace").Child("sku")) || tree.Get(image, "azureMarketplace", "sku") != nil) {
			// The operator filled the image in, and would again.
			return tree.With(desired, tree.Map{"type": filled["type"]}, at...)
		}
	}
	return desired
}

func accommodateCluster(desired, live tree.Map, last Declared, owns func(tree.Path) bool) tree.Map {
	for _, path := range []tree.Path{
		{"spec", "infraID"}, {"spec", "clusterID"}, {"spec", "platform", "kubevirt", "generateID"},
	} {
		if tree.Get(desired, path...) == "" {
			desired = tree.With(desired, nil, path...)
		}
	}
	if live == nil {
		return desired
	}
	if at := (tree.Path{"spec", "dns", "baseDomain"}); tree.Get(desired, at...) == "" &&
		tree.String(live, at...) != "" &&
		!owns(at) {
		desired = tree.Without(desired, at...)
	}
	for _, path := range arnPaths {
		value := tree.String(desired, path...)
		previous, known := last[path.String()]
		if strings.HasPrefix(value, arnFromSecret) && tree.Get(live, path...) != nil && !owns(path) &&
			(!known || previous == value) {
			desired = tree.Without(desired, path...)
		}
	}
	// The defaulting webhook completes this list, which is atomic and immutable.
	services, completed := tree.List(desired, "spec", "services"), tree.List(live, "spec", "services")
	if Platform(live) == "KubeVirt" && len(services) > 0 && len(completed) > len(services) &&
		tree.Equal(services, completed[:len(services)]) {
		desired = tree.With(desired, completed, "spec", "services")
	}
	if _, wasDeclared := last[tagsPath.String()]; wasDeclared || tree.Get(desired, tagsPath...) != nil ||
		owns(tagsPath) {
		desired = withOwnershipTag(desired, live)
	}
	return desired
}

// withOwnershipTag keeps the tag that the operator appends to an atomic list.
func withOwnershipTag(desired, live tree.Map) tree.Map {
	isOwnership := func(tag any) bool {
		return tree.String(tag, "key") == "kubernetes.io/cluster/"+tree.String(live, "spec", "infraID")
	}
	tags, liveTags := tree.List(desired, tagsPath...), tree.List(live, tagsPath...)
	i := slices.IndexFunc(liveTags, isOwnership)
	if i < 0 || slices.ContainsFunc(tags, isOwnership) {
		return desired
	}
	return tree.With(desired, slices.Insert(slices.Clone(tags), min(i, len(tags)), liveTags[i]), tagsPath...)
}

// Displaced lists the fields that cannot stay beside what desired declares, whoever owns them.
func Displaced(desired tree.Map) []tree.Path {
	if tree.String(desired, "kind") != NodePool {
		return nil
	}
	var paths []tree.Path
	if tree.Get(desired, "spec", "autoScaling") != nil {
		paths = append(paths, tree.Path{"spec", "replicas"})
	}
	if tree.Get(desired, "spec", "replicas") != nil {
		paths = append(paths, tree.Path{"spec", "autoScaling"})
	}
	if WaitsForDeletion(desired) {
		paths = append(paths, tree.Path{"spec", "management", "replace", "rollingUpdate"})
	}
	if tree.Get(desired, "spec", "platform", "azure", "image", "imageID") != nil {
		paths = append(paths, tree.Path{"spec", "platform", "azure", "image", "azureMarketplace"})
	}
	return slices.DeleteFunc(paths, func(path tree.Path) bool { return tree.Get(desired, path...) != nil })
}

// DiesWithCluster reports whether the operator makes one cluster the owner of this Secret,
// to be garbage-collected with it.
func DiesWithCluster(secret tree.Map) bool {
	return tree.String(secret, "metadata", "labels", prefix+"safe-to-delete-with-cluster") == "true"
}

// FieldGroup returns the part of a HostedCluster or NodePool around path that must be written as a whole,
// because the CRD's rules tie its fields together.
func FieldGroup(path tree.Path) tree.Path {
	depth := 2
	switch {
	case path.Within(tree.Path{"spec", "platform"}), path.Within(tree.Path{"spec", "configuration", "apiServer"}),
		path.Within(tree.Path{"spec", "networking", "apiServer"}):
		depth = 4
	case path[0] == "metadata",
		path.Within(tree.Path{"spec", "configuration"}),
		path.Within(tree.Path{"spec", "networking"}),
		path.Within(tree.Path{"spec", "management"}):
		depth = 3
	}
	return path[:min(depth, len(path))]
}

// IsFilledByHostedCluster reports whether a Secret's content is supplied from inside the hosted cluster.
func IsFilledByHostedCluster(source tree.Map) bool {
	return annotation(source, "hosted-cluster-sourced") == "true"
}
