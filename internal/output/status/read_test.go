package status_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// twoClusters are the records of a and b, which are both in sync.
type twoClusters struct{ own state.Instance }

func (r twoClusters) Instance() state.Instance { return r.own }

func (twoClusters) Inventory() state.Inventory { return state.Inventory{} }

func (twoClusters) Clusters() map[fleet.ID]*state.Cluster {
	clusters := map[fleet.ID]*state.Cluster{}
	for _, name := range []string{"a", "b"} {
		clusters[fleet.NewID(hypershift.HostedCluster, "ns", name)] = &state.Cluster{Managed: true, UID: name}
	}
	return clusters
}

func TestGoodNewsNeedsAllThatIsKnown(t *testing.T) {
	for name, test := range map[string]struct {
		own  state.Instance
		seen status.Observations
		want string
	}{
		"all is well":     {want: "2 in sync"},
		"drift":           {own: state.Instance{DriftedClusters: []string{"ns/a"}}, want: "1 drifted, 1 in sync"},
		"Git was away":    {own: state.Instance{SourceError: "away"}, want: "2 unknown"},
		"Git is away":     {seen: status.Observations{SourceError: "away"}, want: "2 unknown"},
		"no API server":   {seen: status.Observations{ServerError: "away"}, want: "2 unknown"},
		"a failed pass":   {seen: status.Observations{PassError: "failed"}, want: "2 unknown"},
		"an overdue pass": {seen: status.Observations{Overdue: []status.Overdue{{Activity: "pass"}}}, want: "2 unknown"},
		"a deleted cluster": {
			seen: status.Observations{Exists: func(id fleet.ID) bool { return id.Name != "a" }},
			want: "1 drifted, 1 in sync",
		},
	} {
		if got := status.Read("default", twoClusters{test.own}, test.seen).Headline(); got != test.want+"; 2 of unknown health" {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAnInstancesProblemAboutAClusterFailsThatCluster(t *testing.T) {
	// The cluster c has no record at all.
	for _, name := range []string{"a", "c"} {
		problem := fleet.Problem{Severity: fleet.Error, Object: "HostedCluster/ns/" + name, Message: "no record"}
		own := state.Instance{Problems: fleet.Problems{problem}}
		got := status.Read("default", twoClusters{own}, status.Observations{})
		first := got.Clusters[0]
		if first.Name != name || first.State != status.Failed || len(first.Problems) != 1 || got.Errors() != 1 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func (twoClusters) Brakes() state.Brakes { return state.Brakes{} }
