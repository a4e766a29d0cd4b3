package tree

import (
	"reflect"
	"testing"
)

func TestShareKeepsValuesAndReusesEqualBranches(t *testing.T) {
	build := func(replicas int64) Map {
		return Map{
			"replicas": replicas, "empty": Map{}, "none": []any{},
			"release": Map{"image": "one", "tags": []any{"a", true, nil, 1.5}},
		}
	}
	first, second := Share(build(1)), Share(build(2))
	if !reflect.DeepEqual(first, build(1)) || !reflect.DeepEqual(second, build(2)) {
		t.Fatalf("sharing changed the trees to %v and %v", first, second)
	}
	if reflect.ValueOf(Get(first, "release")).Pointer() != reflect.ValueOf(Get(second, "release")).Pointer() {
		t.Error("the equal branch is held twice")
	}
}
