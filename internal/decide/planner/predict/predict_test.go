package predict_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/predict"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestResult(t *testing.T) {
	const managers = `metadata: {managedFields: [
{manager: gitsync, operation: Apply, fieldsV1: {"f:data": {"f:ours": {}}}},
{manager: kubectl, operation: Update, fieldsV1: {"f:data": {"f:theirs": {}}}}]}`
	for _, row := range []struct{ name, kind, live, config, want string }{
		{"Git's value wins", "Widget", "{theirs: a}", "{theirs: b}", "{theirs: b}"},
		{"a field that Git dropped goes", "Widget", "{ours: a}", "{new: b}", "{new: b}"},
		{"someone else's field stays", "Widget", "{theirs: a}", "{ours: b}", "{ours: b, theirs: a}"},
		{"but not in a source", "ConfigMap", "{theirs: a}", "{ours: b}", "{ours: b}"},
		{"a quantity that the server rewrote is no change", "Widget", "{ours: 1Gi}", "{ours: 1024Mi}", "{ours: 1Gi}"},
	} {
		t.Run(row.name, func(t *testing.T) {
			live := fixtures.Decode(managers + "\ndata: " + row.live)
			got := predict.Apply{
				ID: fleet.NewID(row.kind, "clusters", "name"), Live: live,
				Config: fixtures.Decode("data: " + row.config),
				Owners: func() *ownership.Owners { return ownership.Of(live) },
			}.Result()["data"]
			if !tree.Equal(got, fixtures.Decode("data: " + row.want)["data"]) {
				t.Errorf("got %v, want %s", got, row.want)
			}
		})
	}
}
