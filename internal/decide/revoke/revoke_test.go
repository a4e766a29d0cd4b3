package revoke_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/revoke"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const path = hypershift.PullSecretPath

var (
	a, b   = fleet.NewID(hypershift.HostedCluster, "ns", "a"), fleet.NewID(hypershift.HostedCluster, "ns", "b")
	secret = fleet.NewID(hypershift.Secret, "ns", "pull")
	done   = state.Stage{State: state.Done}
)

type records struct {
	own       state.Instance
	clusters  map[fleet.ID]*state.Cluster
	inventory map[fleet.ID]state.Entry
}

func (r *records) Instance() state.Instance              { return r.own }
func (r *records) Clusters() map[fleet.ID]*state.Cluster { return r.clusters }
func (r *records) Inventory() map[fleet.ID]state.Entry   { return r.inventory }

// rotated returns two clusters that have both finished rotating a shared Secret from "old" to "new".
func rotated() *records {
	r := &records{clusters: map[fleet.ID]*state.Cluster{}, inventory: map[fleet.ID]state.Entry{a: {}, b: {}}}
	for _, id := range []fleet.ID{a, b} {
		r.clusters[id] = &state.Cluster{
			Namespace: id.Namespace, Name: id.Name, Managed: true, KeyID: "key",
			Wanted: map[string]state.Wanted{path: {Name: "pull", Origin: state.FromGit, Digest: "new", Commit: "c2", Since: time.Unix(2, 0)}},
			Delivery: state.Delivery{
				Sources: map[string]state.Source{path: {Name: "pull", Digest: "new", Credentials: "kept@y new@x", KeyID: "key"}},
				Rotations: []state.Rotation{{
					Path: path, Earlier: []string{"oldest", "old"}, Source: done, Copy: done, Pods: done, Nodes: done,
					Compared: true, Dropped: state.Dropped{Credentials: "old oldest"},
				}},
			},
		}
	}
	return r
}

func (r *records) editWanted(edit func(*state.Wanted)) {
	wanted := r.clusters[b].Wanted[path]
	edit(&wanted)
	r.clusters[b].Wanted[path] = wanted
}

// moveB gives b a Secret of its own with the given content, and no rotation.
func (r *records) moveB(digest string) {
	r.clusters[b].Wanted[path] = state.Wanted{Name: "own", Origin: state.FromGit, Digest: digest}
	r.clusters[b].Delivery = state.Delivery{Sources: map[string]state.Source{
		path: {Name: "own", Digest: digest, Credentials: state.Credentials(digest + "@z"), KeyID: "key"},
	}}
}

func TestWhatIsNotProvenIsAHolder(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(*records)
		holder string
	}{
		"all is proven": {edit: func(*records) {}},
		"one stage of one cluster": {holder: "running nodes", edit: func(r *records) {
			r.clusters[b].Delivery.Rotations[0].Nodes.State = state.Unverified
		}},
		"newer content in Git": {holder: "Git's content", edit: func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Digest = "newer" })
		}},
		"a rename to a source from outside Git": {holder: "Git's content", edit: func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Name, w.Digest = "external", "" })
		}},
		"content that came and went unseen": {holder: "last looked at", edit: func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Misses = 1 })
		}},
		"a broken source": {holder: "an error hides", edit: func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Unreadable = true })
		}},
		"a suspension":          {holder: "suspended", edit: func(r *records) { r.clusters[b].Suspended = true }},
		"a cluster outside Git": {holder: "not in Git", edit: func(r *records) { r.clusters[b].Managed = false }},
		"an earlier release":    {holder: "earlier release", edit: func(r *records) { r.clusters[b].Wanted = nil }},
		"a lost record":         {holder: "no record", edit: func(r *records) { delete(r.clusters, b) }},
		"a damaged record": {holder: "no record", edit: func(r *records) {
			r.clusters[b] = state.Damaged(b, errors.New("damaged"))
		}},
		"a record that was not written": {holder: "no record", edit: func(r *records) {
			r.own.Problems = fleet.Problems{{Object: b.String()}}
		}},
		"a commit under way":         {holder: "being applied", edit: func(r *records) { r.own.Begun = "c3" }},
		"a file that cannot be read": {holder: "cannot be read", edit: func(r *records) { r.own.Unreadable = true }},
		"Git is away":                {holder: "may not be applied", edit: func(r *records) { r.own.SourceError = "away" }},
		"an adopted cluster":         {holder: "did not see", edit: func(r *records) { r.clusters[b].Delivery.Rotations = nil }},
		"a cluster made since": {edit: func(r *records) {
			r.clusters[b].Delivery.Rotations = nil
			r.editWanted(func(w *state.Wanted) { w.Original = "new" })
		}},
		"an earlier content under another name": {holder: "Secret/ns/own", edit: func(r *records) { r.moveB("oldest") }},
		"other content under another name":      {edit: func(r *records) { r.moveB("other") }},
	} {
		r := rotated()
		c.edit(r)
		var holders []revoke.Holder
		for _, verdict := range revoke.Named(r, revoke.Observations{}, secret) {
			holders = append(holders, verdict.Holders...)
		}
		if (len(holders) == 0) != (c.holder == "") || !strings.Contains(fmt.Sprint(holders), c.holder) {
			t.Errorf("%s: the holders are %v, want %q", name, holders, c.holder)
		}
	}
}

func TestEachVerdictIsAnnouncedOnce(t *testing.T) {
	r := rotated()
	var announced revoke.Announced
	for i, step := range []struct {
		edit func()
		want string
	}{
		{func() { r.clusters[b].Suspended = true }, ""},
		{func() { r.clusters[b].Suspended = false }, "OldContentRevocable"},
		{func() { r.own.Begun = "c3" }, ""},
		{func() { r.own.Begun = "" }, ""},
		{func() { r.editWanted(func(w *state.Wanted) { w.Digest = "newer" }) }, "OldContentInUse"},
		{func() {}, ""},
	} {
		step.edit()
		next, news := announced.Update(revoke.Changed(r, revoke.Observations{}))
		got := ""
		for _, told := range news {
			got += told.Reason()
		}
		if announced = next; got != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}
