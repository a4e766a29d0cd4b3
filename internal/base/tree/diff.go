package tree

import "reflect"

// Delta is one difference between two trees. A nil side means that the path is absent there.
type Delta struct {
	Path          Path
	Before, After any
}

// Equal reports whether two trees hold the same data.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case Map:
		b, ok := b.(Map)
		if !ok || len(a) != len(b) {
			return false
		}
		if Same(a, b) {
			return true
		}
		for key, value := range a {
			if other, present := b[key]; !present || !Equal(value, other) {
				return false
			}
		}
		return true
	case []any:
		b, ok := b.([]any)
		if !ok || len(a) != len(b) {
			return false
		}
		for i := range a {
			if !Equal(a[i], b[i]) {
				return false
			}
		}
		return true
	}
	return a == b
}

// Diff lists the differences in path order. Lists are compared whole, as server-side apply mostly does.
// A map that only one side has is split into its members where expand allows it; expand may be nil.
func Diff(before, after Map, expand func(Path) bool) []Delta {
	var deltas []Delta
	var walk func(path Path, before, after any)
	walk = func(path Path, before, after any) {
		if Equal(before, after) {
			return
		}
		beforeMap, wasMap := before.(Map)
		afterMap, isMap := after.(Map)
		oneSided := (before == nil || after == nil) && len(beforeMap)+len(afterMap) > 0
		bothMaps := wasMap && isMap
		expandOneSide := oneSided && expand != nil && expand(path)
		if bothMaps || expandOneSide {
			for _, key := range Keys(beforeMap, afterMap) {
				walk(path.Child(key), beforeMap[key], afterMap[key])
			}
			return
		}
		deltas = append(deltas, Delta{path, before, after})
	}
	walk(nil, before, after)
	return deltas
}

// Everywhere makes Diff descend to the leaves.
func Everywhere(Path) bool { return true }

// Leaves calls visit, in path order, for every value below node that is not a map with members.
func Leaves(node any, at Path, visit func(Path, any)) {
	if object, ok := node.(Map); ok && len(object) > 0 {
		for _, key := range Keys(object) {
			Leaves(object[key], at.Child(key), visit)
		}
	} else if node != nil {
		visit(at, node)
	}
}

// Same reports whether two maps are one and the same, which is far quicker to tell than whether they are equal.
func Same(a, b Map) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
