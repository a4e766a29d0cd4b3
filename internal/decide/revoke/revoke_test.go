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
func (r *records) Inventory() state.Inventory            { return state.Inventory{}.With(r.inventory) }

// rotated returns two clusters that have both finished rotating a shared Secret from "old" to "new".
func rotated() *records {
	r := &records{clusters: map[fleet.ID]*state.Cluster{}, inventory: map[fleet.ID]state.Entry{a: managed, b: managed}}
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

// setOrigin has the content of b's source come from somewhere other than Git.
func (r *records) setOrigin(origin state.Origin) {
	r.editWanted(func(w *state.Wanted) { w.Origin, w.Digest = origin, "" })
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
		"content that a controller makes":            {edit: func(r *records) { r.setOrigin(state.FromController) }},
		"content from outside Git":                   {edit: func(r *records) { r.setOrigin(state.FromOutside) }},
		"a source that is gone from Git":             {holder: "gone from Git", edit: func(r *records) { r.setOrigin(state.GoneFromGit) }},
		"one that is marked hands-off":               {holder: "hands-off", edit: func(r *records) { r.setOrigin(state.HandsOff) }},
		"a reference that only the live cluster has": {edit: func(r *records) { r.clusters[b].Wanted = map[string]state.Wanted{} }},
		"an edited maker that has not delivered": {holder: "still the one from before", edit: func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Outgoing = "new" })
		}},
		"one that has": {edit: func(r *records) { r.editWanted(func(w *state.Wanted) { w.Outgoing = "old" }) }},
		"content that is withheld": {holder: "only the agent delivers it", edit: func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Digest = "newer" })
			r.clusters[b].Withheld = []state.Withheld{{Path: path}}
		}},
		"a problem with what is no cluster": {edit: func(r *records) { r.own.Problems = fleet.Problems{{Object: secret.String()}} }},
		"the same credentials, respelled": {holder: "only respelled", edit: func(r *records) {
			r.editRotations(func(rotation *state.Rotation) { rotation.Respelled = true })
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

func TestEveryChangedVerdictIsAnnounced(t *testing.T) {
	yes := func(name string) revoke.Verdict {
		return revoke.Verdict{Source: fleet.NewID(hypershift.Secret, "ns", name), Evidence: []string{"seen"}}
	}
	announced, _ := revoke.Announced(nil).Update([]revoke.Verdict{yes("known")})
	if _, news := announced.Update([]revoke.Verdict{yes("known"), yes("second"), yes("third")}); len(news) != 2 {
		t.Errorf("the news is %+v, want it of the two new sources", news)
	}
}

func TestWhatTheCallerSeesCountsToo(t *testing.T) {
	digest := func(digest string, known bool) revoke.Observations {
		return revoke.Observations{LiveDigest: func(revoke.Use, fleet.ID) (string, bool) { return digest, known }}
	}
	for name, c := range map[string]struct {
		seen   revoke.Observations
		holder string
	}{
		"the content on record":          {seen: digest("new", true)},
		"other content":                  {seen: digest("edited", true), holder: "since it was last looked at"},
		"content that cannot be read":    {seen: digest("", false)},
		"a doubt of the records":         {seen: revoke.Observations{Doubt: "stale"}, holder: "may not be applied"},
		"a commit that is applied":       {seen: revoke.Observations{Asked: revoke.Asked{Commit: "c2", IsApplied: true}}},
		"a commit that has yet to apply": {seen: revoke.Observations{Asked: revoke.Asked{Commit: "c3", Obstacle: "push it"}}, holder: "push it"},
	} {
		verdict := revoke.Named(rotated(), c.seen, secret)[0]
		if verdict.Revocable() != (c.holder == "") || !strings.Contains(fmt.Sprint(verdict.Holders), c.holder) {
			t.Errorf("%s: the holders are %v, want %q", name, verdict.Holders, c.holder)
		}
	}
}

func TestClustersOutsideGitHoldNothingOnceTheyAreGone(t *testing.T) {
	r := rotated()
	for i := range 50 {
		r.addUser(fmt.Sprint("gone", i), path, "old@x").Managed = false
	}
	verdicts := revoke.Named(r, revoke.Observations{Exists: func(id fleet.ID) bool { return id == a || id == b }}, secret)
	if len(verdicts) != 1 || !verdicts[0].Revocable() || len(verdicts[0].Uses) != 2 {
		t.Errorf("the verdicts are %+v", verdicts)
	}
}

func TestAYesNamesItsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*records)
		fact string
	}{
		"Git's content":    {func(*records) {}, "the live source has the content that Git gives it"},
		"what was dropped": {func(*records) {}, "credentials dropped: 2, which no source of any cluster has; in use: 2"},
		"a controller's":   {func(r *records) { r.setOrigin(state.FromController) }, "a controller that Git configures"},
		"anyone else's":    {func(r *records) { r.setOrigin(state.FromOutside) }, "does not come from Git"},
		"an addition": {func(r *records) {
			r.editRotations(func(rotation *state.Rotation) { rotation.Dropped = state.Dropped{} })
		}, "there is nothing to revoke"},
		"a new cluster beside one that has rotated": {func(r *records) {
			r.clusters[a].Delivery.Rotations = nil
			r.clusters[a].Wanted[path] = state.Wanted{Name: "pull", Origin: state.FromGit, Digest: "new", Original: "new"}
		}, "running nodes|credentials dropped: 2"},
	} {
		r := rotated()
		c.edit(r)
		if got := strings.Join(revoke.Named(r, revoke.Observations{}, secret)[0].Evidence, "|"); !strings.Contains(got, c.fact) {
			t.Errorf("%s: the evidence is %q, want %q", name, got, c.fact)
		}
	}
}

func TestAVerdictNamesTheContentThatIsToStay(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(*records)
		commit string
		since  int64
	}{
		"the commit that brought it": {func(*records) {}, "c2", 2},
		"the newest of several": {func(r *records) {
			r.editWanted(func(w *state.Wanted) { w.Commit, w.Since = "c3", time.Unix(3, 0) })
		}, "c3", 3},
		"not the one that made a cluster since": {func(r *records) {
			r.clusters[b].Delivery.Rotations = nil
			r.editWanted(func(w *state.Wanted) { w.Commit, w.Since = "c3", time.Unix(3, 0) })
		}, "c2", 2},
		"no commit, if it comes from elsewhere": {func(r *records) {
			r.setOrigin(state.FromOutside)
			r.clusters[b].Delivery.Rotations[0].StartedAt = time.Unix(4, 0)
		}, "", 4},
	} {
		r := rotated()
		c.edit(r)
		if got := revoke.Named(r, revoke.Observations{}, secret)[0]; got.Commit != c.commit || got.Since.Unix() != c.since {
			t.Errorf("%s: it names %q since %d", name, got.Commit, got.Since.Unix())
		}
	}
}

func TestWhichSourcesGetAVerdict(t *testing.T) {
	r := rotated()
	r.editRotations(func(rotation *state.Rotation) { rotation.Previous = "former" })
	r.addUser("unchanged", path, "u@x")
	r.addUser("behind", path, "b@x").Wanted[path] = state.Wanted{Name: "behind", Origin: state.FromGit, Digest: "next"}
	r.addUser("unseen", path, "").Delivery.Sources = nil
	names := func(verdicts []revoke.Verdict) (names string) {
		for _, verdict := range verdicts {
			names += verdict.Source.Name + " "
		}
		return strings.TrimSpace(names)
	}
	if got := names(revoke.Changed(r, revoke.Observations{})); got != "pull behind" {
		t.Errorf("changed are %q", got)
	}
	for id, want := range map[fleet.ID]string{
		fleet.NewID(hypershift.Secret, "ns", "former"):       "pull",
		fleet.NewID(hypershift.Secret, "ns", "unknown"):      "",
		fleet.NewID(hypershift.Secret, "other", "pull"):      "",
		fleet.NewID(hypershift.ConfigMap, "ns", "pull"):      "",
		fleet.NewID(hypershift.Secret, "other", "unchanged"): "unchanged",
	} {
		if got := names(revoke.Named(r, revoke.Observations{}, id)); got != want {
			t.Errorf("%s names %q, want %q", id, got, want)
		}
	}
}

var managed = state.Entry{APIVersion: "v1"}
