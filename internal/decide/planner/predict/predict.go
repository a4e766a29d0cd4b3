// Package predict works out what a server-side apply would make of a live object, without asking the server.
//
// A plan must not need the right to write, and must cost no request for an object that has not changed.
// The writer makes the real dry run before anything lands.
package predict

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Apply is one server-side apply to predict.
type Apply struct {
	ID           fleet.ID
	Live, Config tree.Map
	// Owners parses the live object's managed fields, which is slow, and so is done only when needed.
	Owners func() *ownership.Owners
	// Committed is set if Git has changed the object since it was last applied.
	Committed bool
	// Ignored lists the fields whose edits the profile leaves alone.
	Ignored []tree.Path
	// MakersKeys lists the keys of a source that another controller fills.
	MakersKeys []string
}

// Result returns the object after the apply and the claims that go with it, before defaulting.
func (a Apply) Result() tree.Map {
	result := a.merge(nil, a.Live, a.Config)
	if a.ID.IsSource() {
		result = a.withoutForeignKeys(result)
	}
	for _, path := range hypershift.Displaced(a.Config, a.Live, a.Owners()) {
		result = tree.With(result, nil, path...)
	}
	return result
}

// merge lays config over live, and drops what gitsync set earlier and config no longer has.
func (a Apply) merge(at tree.Path, live, config tree.Map) tree.Map {
	result := make(tree.Map, len(live))
	for key, value := range live {
		if config[key] == nil && a.Owners().Ours(at.Child(key)) {
			value = remainder(a.Owners(), at.Child(key), value)
		}
		if value != nil {
			result[key] = value
		}
	}
	hasKnownSchema := a.ID.IsSource() || a.ID.IsCluster() || a.ID.IsPool()
	for key, value := range config {
		wanted, isMap := value.(tree.Map)
		existing, wasMap := live[key].(tree.Map)
		switch {
		case isMap && wasMap && a.replacesWhole(at.Child(key), existing, wanted):
			result[key] = value
		case isMap && wasMap:
			result[key] = a.merge(at.Child(key), existing, wanted)
		case maker.Is(a.ID.Group, a.ID.Kind) && len(at) == 1 && maker.SameDuration(live[key], value):
		case hasKnownSchema || a.Committed || !satisfies(live[key], value):
			result[key] = value
		}
	}
	return result
}

// replacesWhole reports whether a map is atomic, so that the wanted one takes the place of the existing one.
func (a Apply) replacesWhole(path tree.Path, existing, wanted tree.Map) bool {
	return len(wanted) > 0 && !tree.Equal(existing, wanted) && a.Owners().Atomic(path)
}

// remainder returns what is left of a field that gitsync gives up: the parts that it never shared in,
// and those that the operator means to set.
// A part that it shares with another manager goes, since Git dropped it.
func remainder(owners *ownership.Owners, path tree.Path, value any) any {
	members, isMap := value.(tree.Map)
	if !isMap || owners.Atomic(path) {
		if owners.Operators(path) && hypershift.OperatorSets(path) {
			return value
		}
		return nil
	}
	left := tree.Map{}
	for key, member := range members {
		child := path.Child(key)
		if owners.Ours(child) {
			member = remainder(owners, child, member)
		} else if !owners.Others(child) && path[0] != "metadata" {
			member = nil // A default, which goes with its parent.
		} else if owners.OnlyOperators(child) && !hypershift.OperatorSets(child) {
			member = nil // An empty struct that the operator's encoding added.
		}
		if member != nil {
			left[key] = member
		}
	}
	if len(left) == 0 {
		return nil
	}
	return left
}

// satisfies reports whether a live value of a kind without a known schema is what the server makes of the declared one.
func satisfies(live, declared any) bool {
	switch declared := declared.(type) {
	case tree.Map:
		for key, value := range declared {
			if !satisfies(tree.Get(live, key), value) {
				return false
			}
		}
		return true
	case []any:
		return slices.EqualFunc(tree.List(live), declared, satisfies)
	}
	isZero := declared == "" || declared == false || declared == int64(0)
	if tree.Equal(live, declared) || live == nil && isZero {
		return true
	}
	liveQuantity, liveErr := resource.ParseQuantity(fmt.Sprint(live))
	declaredQuantity, declaredErr := resource.ParseQuantity(fmt.Sprint(declared))
	return liveErr == nil && declaredErr == nil && liveQuantity.Equal(declaredQuantity)
}

var lastApplied = tree.Path{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}

// withoutForeignKeys makes Git's keys the only ones in a Secret or ConfigMap, unless a controller is meant to fill it.
func (a Apply) withoutForeignKeys(result tree.Map) tree.Map {
	declaresNoData := a.Config["data"] == nil && a.Config["binaryData"] == nil
	if declaresNoData || asksForInjection(a.Config) {
		return result
	}
	for _, section := range []string{"data", "binaryData"} {
		for key := range tree.Object(result, section) {
			path := tree.Path{section, key}
			isForeign := tree.Get(a.Config, path...) == nil && !slices.ContainsFunc(a.Ignored, path.Within)
			if isForeign && !slices.Contains(a.MakersKeys, key) && !a.Owners().Operators(path) {
				result = tree.Without(result, path...)
			}
		}
	}
	// kubectl's record of a Secret holds its old values.
	if a.Committed && a.ID.Kind == hypershift.Secret && !tree.Equal(result["data"], a.Live["data"]) {
		result = tree.Without(result, lastApplied...)
	}
	return result
}

// asksForInjection reports whether OpenShift writes a CA bundle into the ConfigMap.
func asksForInjection(config tree.Map) bool {
	return tree.String(config, "metadata", "labels", "config.openshift.io/inject-trusted-cabundle") == "true" ||
		tree.String(config, "metadata", "annotations", "service.beta.openshift.io/inject-cabundle") == "true"
}
