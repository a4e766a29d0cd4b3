package released_test

import (
	"reflect"
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// These functions take types that no outside program can name, so only the rest of each signature is held.
func TestFunctionsWithInternalTypesKeepTheirShape(t *testing.T) {
	var internal reflect.Type
	snapshot, planned := reflect.TypeFor[*fleet.Snapshot](), reflect.TypeFor[*plan.Plan]()
	options := reflect.TypeFor[plan.Options]()

	type types = []reflect.Type
	for name, want := range map[string]struct {
		function            any
		parameters, results types
	}{
		"plan.Against": {plan.Against, types{internal, snapshot, options}, types{planned, internal}},
		"plan.Preview": {plan.Preview, types{snapshot, snapshot, internal, options}, types{planned}},
	} {
		got := reflect.TypeOf(want.function)
		if got.NumIn() != len(want.parameters) || got.NumOut() != len(want.results) {
			t.Errorf("%s is %s, want %d parameters and %d results", name, got, len(want.parameters), len(want.results))
			continue
		}
		for i, parameter := range want.parameters {
			if parameter != internal && got.In(i) != parameter {
				t.Errorf("parameter %d of %s is %s, want %s", i, name, got.In(i), parameter)
			}
		}
		for i, result := range want.results {
			if result != internal && got.Out(i) != result {
				t.Errorf("result %d of %s is %s, want %s", i, name, got.Out(i), result)
			}
		}
	}
}
