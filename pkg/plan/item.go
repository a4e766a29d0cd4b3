package plan

import (
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// item is one object on its way through the planner.
type item struct {
	id fleet.ID
	// git is nil if Git does not have the object.
	git *fleet.Object

	// The object in four states, each defaulted, and nil where it does not exist:
	// as it is, after a plain apply, after gitsync is done, and after the half that rolls nothing.
	before, stock, target, now tree.Map
	// declared is Git's content once aliases and withholding have had their say; config is what is sent for it.
	declared, config tree.Map
	// held are the differences between now and target.
	held []*atom

	// What follows is set only against a live cluster.
	entry state.Entry
	// digest is that of Git's content, and applied that of declared.
	digest, applied string
	owners          func() *pass.Owners
	// drifted is set if Git has not changed the object since it was applied; skipped, if it is out of the pass's scope.
	drifted, skipped bool

	// blocked, if set, is why the object is not written.
	blocked string
	// postponed is set if some of Git's change is left for a later pass.
	postponed bool
}

// A view picks one state of an item.
type view func(*item) tree.Map

func before(it *item) tree.Map { return it.before }
func stock(it *item) tree.Map  { return it.stock }
func target(it *item) tree.Map { return it.target }
func now(it *item) tree.Map    { return it.now }

// differs reports whether a plain apply would change the object.
func (it *item) differs() bool {
	return !tree.Equal(it.before, it.stock) || it.before == nil && it.stock != nil
}

// changes reports whether gitsync changes the object.
func (it *item) changes() bool { return !tree.Equal(it.before, it.target) }

// committed reports whether Git has changed the object since it was last applied whole.
func (it *item) committed() bool { return it.git != nil && it.digest != it.entry.Declared }

// pending reports whether the object is news to the cluster or to the inventory.
func (it *item) pending() bool {
	return !it.skipped && it.declared != nil && (it.changes() || it.committed() || it.applied != it.entry.Applied)
}

func (it *item) problem(severity fleet.Severity, code, path, format string, arguments ...any) fleet.Problem {
	object := it.git
	if object == nil {
		object = &fleet.Object{ID: it.id}
	}
	return object.Problem(severity, code, path, fmt.Sprintf(format, arguments...))
}

// item returns the item of an object, working out its first states on first use.
func (p *planner) item(id fleet.ID) *item {
	if it := p.items[id]; it != nil {
		return it
	}
	it := &item{id: id, git: p.to.Objects[id]}
	p.items[id] = it
	if old := p.before[id]; old != nil {
		it.before = old.Content
	}
	if p.live == nil {
		it.before = p.defaulted(id, it.before)
	} else {
		it.entry = p.live.Inventory[id]
		it.owners = sync.OnceValue(func() *pass.Owners { return pass.OwnersOf(it.before) })
	}
	// What Git does not have stays as it is; deletion is decided apart.
	it.stock, it.target = it.before, it.before
	if it.git == nil {
		return it
	}

	if p.live != nil {
		it.digest = p.live.Key.Digest(tree.JSON(it.git.Content))
	} else if id.IsPool() && it.before != nil {
		for _, path := range hypershift.StickyAnnotations {
			// The operator has set it on the live pool, so declaring it changes nothing.
			if value := tree.Get(it.git.Content, path...); value != nil && tree.Get(it.before, path...) == nil {
				it.before = tree.With(it.before, value, path...)
			}
		}
	}
	p.declare(it, it.git.Content)
	it.stock = it.target
	return it
}

// declare sets what the object is to be, and works out what applying that gives.
func (p *planner) declare(it *item, declared tree.Map) {
	it.declared, it.config = declared, declared
	if p.live != nil {
		var last hypershift.Declared
		if record := p.records[it.id]; record != nil {
			last = record.Declared
		}
		it.config = hypershift.Accommodate(declared, it.before, last, func(path tree.Path) bool { return it.owners().Ours(path) })
		it.config = tree.With(p.withoutIgnored(it, it.config), p.live.Instance, "metadata", "labels", state.InstanceLabel)
	}
	it.target = p.applied(it, it.config)
}

// applied predicts the object that a server-side apply of config gives.
func (p *planner) applied(it *item, config tree.Map) tree.Map {
	if p.live == nil {
		// Offline there is no telling what the operator filled in, but it would fill in the same again.
		return p.defaulted(it.id, hypershift.Accommodate(config, nil, nil, nil))
	}
	if it.before == nil {
		return p.defaulted(it.id, config)
	}
	result := merge(it, nil, it.before, config)
	if it.id.IsSource() {
		result = withoutForeignKeys(it, result, config, func(path tree.Path) bool { return p.ignores(it, path) })
	}
	for _, path := range hypershift.Displaced(config) {
		result = tree.With(result, nil, path...)
	}
	if tree.Equal(result, it.before) {
		return it.before
	}
	return p.defaulted(it.id, result)
}

func (p *planner) defaulted(id fleet.ID, object tree.Map) tree.Map {
	if object == nil {
		return nil
	}
	if id.IsCluster() || id.IsPool() {
		if schema := p.schema(id.Kind); schema != nil {
			return schema.Default(object)
		}
	}
	return hypershift.Default(object)
}

// atomicDepth is the depth above which HyperShift's schemas have no atomic map with more than one key.
const atomicDepth = 3

// merge lays config over live, and drops what gitsync set earlier and config no longer has.
func merge(it *item, at tree.Path, live, config tree.Map) tree.Map {
	// An object that Git has not changed has dropped nothing, which spares reading its managers.
	mayDrop := it.git == nil || it.committed() || it.entry.Declared != it.entry.Applied || !tree.Equal(it.declared, it.git.Content)
	result := make(tree.Map, len(live))
	for key, value := range live {
		path := at.Child(key)
		if config[key] == nil && mayDrop && it.owners().Ours(path) {
			value = remainder(it.owners(), path, value)
		}
		if value != nil {
			result[key] = value
		}
	}
	modelled := it.id.IsSource() || it.id.IsCluster() || it.id.IsPool()
	for key, value := range config {
		wanted, isMap := value.(tree.Map)
		existing, wasMap := live[key].(tree.Map)
		switch {
		case isMap && wasMap && (mayDrop || len(at) >= atomicDepth) && len(wanted) > 0 && !tree.Equal(existing, wanted) && it.owners().Atomic(at.Child(key)):
			result[key] = value
		case isMap && wasMap:
			result[key] = merge(it, at.Child(key), existing, wanted)
		case modelled || it.committed() || !satisfies(live[key], value):
			result[key] = value
		}
	}
	return result
}

// remainder returns what is left of a field that gitsync gives up: the parts that it never shared in, and the operator's.
// A part that it shares with another manager goes, since Git dropped it.
func remainder(owners *pass.Owners, path tree.Path, value any) any {
	members, isMap := value.(tree.Map)
	if !isMap || owners.Atomic(path) {
		if owners.Operators(path) {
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
	if tree.Equal(live, declared) || live == nil && (declared == "" || declared == false || declared == int64(0)) {
		return true
	}
	a, errA := resource.ParseQuantity(fmt.Sprint(live))
	b, errB := resource.ParseQuantity(fmt.Sprint(declared))
	return errA == nil && errB == nil && a.Equal(b)
}

// withoutForeignKeys makes Git's keys the only ones in a Secret or ConfigMap, unless a controller is meant to fill it.
func withoutForeignKeys(it *item, result, config tree.Map, ignored func(tree.Path) bool) tree.Map {
	if config["data"] == nil && config["binaryData"] == nil ||
		tree.String(config, "metadata", "labels", "config.openshift.io/inject-trusted-cabundle") == "true" ||
		tree.String(config, "metadata", "annotations", "service.beta.openshift.io/inject-cabundle") == "true" {
		return result
	}
	for _, section := range []string{"data", "binaryData"} {
		for key := range tree.Object(result, section) {
			if path := (tree.Path{section, key}); tree.Get(config, path...) == nil && !ignored(path) && !it.owners().Operators(path) {
				result = tree.Without(result, path...)
			}
		}
	}
	// kubectl's record of a Secret holds its old values.
	if at := (tree.Path{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}); it.committed() && it.id.Kind == hypershift.Secret &&
		!tree.Equal(result["data"], it.before["data"]) {
		result = tree.Without(result, at...)
	}
	return result
}

func (p *planner) ignoresWhole(it *item) bool {
	return slices.ContainsFunc(p.profile.Drift.Ignore, func(rule fleet.IgnoreRule) bool {
		return len(rule.Paths) == 0 && rule.Object.Matches(it.id.String())
	})
}

func (p *planner) ignoredPaths(it *item) []tree.Path {
	var paths []tree.Path
	for _, rule := range p.profile.Drift.Ignore {
		if rule.Object.Matches(it.id.String()) {
			for _, path := range rule.Paths {
				paths = append(paths, tree.ParsePath(path))
			}
		}
	}
	return paths
}

func (p *planner) ignores(it *item, path tree.Path) bool {
	return slices.ContainsFunc(p.ignoredPaths(it), path.Within)
}

// withoutIgnored leaves out the ignored fields that someone else has taken over by editing them.
func (p *planner) withoutIgnored(it *item, config tree.Map) tree.Map {
	if it.before == nil {
		return config
	}
	for _, ignored := range p.ignoredPaths(it) {
		tree.Leaves(tree.Get(config, ignored...), ignored, func(path tree.Path, value any) {
			if !it.owners().Ours(path) && (!it.committed() || it.owners().Others(path)) && !tree.Equal(value, tree.Get(it.before, path...)) {
				config = tree.With(config, nil, path...)
			}
		})
	}
	return config
}
