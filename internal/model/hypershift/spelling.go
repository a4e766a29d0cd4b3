package hypershift

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// The operator adds its finalizer by sending back the whole object as its Go types encode it. That respells some
// values, drops empty ones and adds empty structs, and makes the operator the manager of each field that it changed.
//
// The tables below say how each type behaves. The CRDs do not tell a duration from a string or a pointer from a value,
// and decoding with one version of the API module would lose the fields of every later one.

// fieldSet holds fields of a HostedCluster or NodePool, each by its name or as parent.name.
type fieldSet map[string]bool

func fields(names string) fieldSet {
	set := fieldSet{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

// has reports whether the set names the field at path. The parent of a field in a list item is the list.
func (s fieldSet) has(path tree.Path) bool {
	name, parent := path[len(path)-1], parentOf(path)
	return s[name] || s[parent+"."+name]
}

func parentOf(path tree.Path) string {
	for _, element := range slices.Backward(path[:len(path)-1]) {
		if _, isIndex := tree.Index(element); !isIndex {
			return element
		}
	}
	return ""
}

var (
	durations = fields("nodeDrainTimeout nodeVolumeDetachTimeout accessTokenInactivityTimeout connectionIdleTimeout")
	// quantities have a string's spelling or an integer's.
	quantities = fields("persistentVolume.size persistent.size compute.memory")
	cidrs      = fields("machineNetwork.cidr clusterNetwork.cidr serviceNetwork.cidr")

	// stringMaps have keys that users choose. An empty value in one counts.
	stringMaps = fields("nodeLabels nodeSelector labels matchLabels extraAuthorizeParameters")
	// stringPointers are the strings for which "" is not the same as none.
	stringPointers = fields("id subnet.name image.name resourceLabels.value baseDomainPrefix advertiseAddress " +
		"storageClassName storageClass apiGroup containerDiskImage imageID")
	// plainNumbers are the numbers and booleans for which 0 or false is the same as none.
	plainNumbers = fields("ipVersion hostPrefix nodePort.port insecure accessTokenMaxAgeSeconds " +
		"accessTokenInactivityTimeoutSeconds disableAllDefaultSources sources.disabled keyVersion rootVolume.iops")
	// structPointers are the structs inside list items for which {} is not the same as none.
	structPointers = fields("servicePublishingStrategy.loadBalancer servicePublishingStrategy.route " +
		"claimMappings.uid namespaceSelector " +
		"basicAuth github gitlab google htpasswd keystone ldap openID requestHeader")
	// omittedStructs are the structs outside lists that are dropped when empty.
	omittedStructs = fields("placement.spot")
)

// SameValue reports whether the operator's types make the same of two values of one field. Nil is an absent field.
func SameValue(path tree.Path, a, b any) bool {
	isSpecField := len(path) > 1 && path[0] == "spec"
	if !isSpecField || stringMaps.has(path[:len(path)-1]) {
		return tree.Equal(a, b)
	}
	return tree.Equal(canonical(path, a), canonical(path, b))
}

// canonical returns the one spelling of a value in a spec, which is nil if it is the same as none.
func canonical(path tree.Path, value any) any {
	switch typed := value.(type) {
	case nil:
		return nil
	case tree.Map:
		if !stringMaps.has(path) {
			return canonicalStruct(path, typed)
		}
	case []any:
		items := make([]any, len(typed))
		for i, item := range typed {
			items[i] = canonical(path.Item(i), item)
		}
		value = items
	case string:
		if stringPointers.has(path) {
			return value
		}
		value = canonicalScalar(path, value)
	default:
		if !plainNumbers.has(path) {
			return canonicalScalar(path, value)
		}
	}
	if isZero(value) {
		return nil
	}
	return value
}

func canonicalStruct(path tree.Path, object tree.Map) any {
	kept := tree.Map{}
	for name, member := range object {
		if member = canonical(path.Child(name), member); member != nil {
			kept[name] = member
		}
	}
	isInList := slices.ContainsFunc(path, func(element string) bool { return strings.HasPrefix(element, "[") })
	emptyIsNone := omittedStructs.has(path) || isInList && !structPointers.has(path)
	if len(kept) == 0 && emptyIsNone {
		return nil
	}
	return kept
}

// canonicalScalar leaves a value that does not parse as it is.
func canonicalScalar(path tree.Path, value any) any {
	switch {
	case durations.has(path):
		if duration, err := time.ParseDuration(tree.String(value)); err == nil {
			return duration.String()
		}
	case quantities.has(path):
		if respelled, err := quantity(path, value); err == nil {
			return respelled
		}
	case cidrs.has(path):
		if network, err := netip.ParsePrefix(tree.String(value)); err == nil {
			return network.String()
		}
	}
	return value
}

// MayTakeOver lists the fields of a HostedCluster or NodePool whose spelling the operator may change, and of which it
// would then be the only manager. A list counts as one field.
func MayTakeOver(object tree.Map) []tree.Path {
	var paths []tree.Path
	tree.Leaves(object["spec"], tree.Path{"spec"}, func(path tree.Path, value any) {
		if len(path) < 2 || stringMaps.has(path[:len(path)-1]) || OperatorSets(path) {
			return
		}
		// OpenShift's configuration types have many fields that are written out even when empty.
		gainsFields := path[1] == "configuration" && tree.Object(value, "[0]") != nil
		if respelled := canonical(path, value); gainsFields || respelled != nil && !tree.Equal(respelled, value) {
			paths = append(paths, path)
		}
	})
	return paths
}

// filledByOperator are the fields of a spec to which the operator gives a value of its own.
var filledByOperator = append([]tree.Path{
	{"spec", "infraID"}, {"spec", "clusterID"}, baseDomainPath, {"spec", "secretEncryption", "type"},
	tree.ParsePath(ActiveKeyPath), {"spec", "platform", "kubevirt", "generateID"}, tagsPath, azureImagePath,
}, arnPaths...)

// OperatorSets reports whether the operator means what it writes in or below a field. Whatever else it manages in a
// spec came of encoding someone else's value, and goes when that does.
func OperatorSets(path tree.Path) bool {
	return path[0] != "spec" || slices.ContainsFunc(filledByOperator, func(filled tree.Path) bool {
		return path.Within(filled) || filled.Within(path)
	})
}
