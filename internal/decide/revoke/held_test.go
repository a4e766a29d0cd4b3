package revoke_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/revoke"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// addUser adds a cluster in another namespace, whose one source has these credentials.
func (r *records) addUser(name, at string, credentials state.Credentials) *state.Cluster {
	cluster := &state.Cluster{
		Namespace: "other", Name: name, Managed: true, KeyID: "key",
		Wanted: map[string]state.Wanted{at: {Name: name, Origin: state.FromGit, Digest: name}},
		Delivery: state.Delivery{
			Sources: map[string]state.Source{at: {Name: name, Digest: name, Credentials: credentials, KeyID: "key"}},
		},
	}
	r.clusters[cluster.ID()] = cluster
	return cluster
}

func (r *records) editRotations(edit func(*state.Rotation)) {
	for _, id := range []fleet.ID{a, b} {
		edit(&r.clusters[id].Delivery.Rotations[0])
	}
}

func (r *records) setLive(credentials state.Credentials) {
	for _, id := range []fleet.ID{a, b} {
		r.clusters[id].Delivery.Sources[path] = state.Source{Name: "pull", Digest: "new", Credentials: credentials, KeyID: "key"}
	}
}

func forgetCredentials(rotation *state.Rotation) {
	rotation.Compared, rotation.Dropped = false, state.Dropped{}
}

func TestADroppedCredentialIsLookedForEverywhere(t *testing.T) {
	const password = "spec.configuration.oauth.identityProviders[0].ldap.bindPassword.name"
	for name, c := range map[string]struct {
		edit   func(*records)
		holder string
	}{
		"in another namespace":       {func(r *records) { r.addUser("c", path, "more@x old@z") }, "Secret/other/c; finish"},
		"under another role":         {func(r *records) { r.addUser("c", password, "old") }, "Secret/other/c; finish"},
		"as the backup key":          {func(r *records) { r.addUser("c", hypershift.BackupKeyPath, "old") }, "remove it as backupKey"},
		"one that was kept":          {func(r *records) { r.addUser("c", path, "kept@y") }, ""},
		"under another registry":     {func(r *records) { r.setLive("new@x old@y") }, "replace it there too"},
		"in a source with too many":  {func(r *records) { r.addUser("c", path, state.TooMany) }, "trim it"},
		"too many of another sort":   {func(r *records) { r.addUser("c", hypershift.TrustBundlePath, state.TooMany) }, ""},
		"a cluster without a record": {func(r *records) { r.inventory[fleet.NewID(a.Kind, "other", "c")] = managed }, "no record"},
		"too many were dropped": {func(r *records) {
			r.editRotations(func(rotation *state.Rotation) { rotation.Dropped.Credentials = state.TooMany })
		}, "too many to compare"},
		"on the nodes of another source": {func(r *records) {
			r.addUser("c", path, "newer").Delivery.Rotations = []state.Rotation{
				{Path: path, Compared: true, Dropped: state.Dropped{Credentials: "old"}},
			}
		}, "Secret/other/c; finish"},
		"on its way to another source": {func(r *records) {
			r.addUser("c", path, "other").Wanted[path] = state.Wanted{Name: "c", Origin: state.FromGit, Digest: "next", Credentials: "old@z"}
		}, "Secret/other/c; finish"},
		"in a source that an earlier release recorded": {func(r *records) {
			r.addUser("c", path, "").Delivery.Sources[path] = state.Source{Name: "c", Digest: "c"}
		}, "earlier release"},
		"in a reference that an earlier release recorded": {func(r *records) {
			r.addUser("c", path, "other").Wanted[path] = state.Wanted{Name: "c", Digest: "c"}
		}, "earlier release"},
		"unseen in a cluster outside Git": {func(r *records) {
			c := r.addUser("c", path, "other")
			c.Managed, c.Wanted[path] = false, state.Wanted{Name: "c", Origin: state.FromGit, Digest: "c", Credentials: "old@z"}
		}, "Secret/other/c; finish"},
		"a cluster that has no content yet": {func(r *records) { r.addUser("c", path, "").Delivery.Sources = nil }, ""},
		"an earlier content, where the account is not whole": {func(r *records) {
			r.editRotations(func(rotation *state.Rotation) { rotation.From = time.Unix(1, 0) })
			r.addUser("old", path, "unlisted")
		}, "Secret/other/old; finish"},
		"under another digest key": {func(r *records) {
			r.addUser("c", path, "").Delivery.Sources[path] = state.Source{Name: "c", Digest: "c", KeyID: "lost"}
		}, "another key"},
		"an earlier release's rotation, beside another source": {func(r *records) {
			r.editRotations(forgetCredentials)
			r.setLive("new@x")
			r.addUser("c", path, "respelled")
		}, "cannot look for them"},
		"an earlier release's rotation of several entries": {func(r *records) {
			r.editRotations(forgetCredentials)
		}, "another of its entries"},
		"an earlier release's rotation of the only login": {func(r *records) {
			r.editRotations(forgetCredentials)
			r.setLive("new@x")
		}, ""},
	} {
		r := rotated()
		c.edit(r)
		verdict := revoke.Named(r, revoke.Observations{}, secret)[0]
		if verdict.Revocable() != (c.holder == "") || !strings.Contains(fmt.Sprint(verdict.Holders), c.holder) {
			t.Errorf("%s: the holders are %v, want %q", name, verdict.Holders, c.holder)
		}
	}
}

func TestARotationUnderWayIsNotTakenForACredentialLeftInTheSource(t *testing.T) {
	r := rotated()
	r.clusters[b].Delivery.Rotations[0].Nodes.State = state.Pending
	if holders := revoke.Named(r, revoke.Observations{}, secret)[0].Holders; len(holders) != 1 || holders[0].Name != state.NodesStage {
		t.Errorf("the holders are %v, want only the nodes", holders)
	}
}

func TestARecordWithoutCredentialsOpensAndGivesNoYes(t *testing.T) {
	const stored = `{"namespace":"ns","name":"a","managed":true,"keyID":"key",
		"wanted":{"spec.pullSecret.name":{"name":"pull","digest":"new","commit":"c2"}},
		"delivery":{"sources":{"spec.pullSecret.name":{"name":"pull","digest":"new"}},
		"rotations":[{"path":"spec.pullSecret.name","earlier":["old"],"source":{"state":"done"},
		"controlPlaneCopy":{"state":"done"},"controlPlanePods":{"state":"done"}}]}}`
	r := &records{clusters: map[fleet.ID]*state.Cluster{a: {}}}
	if err := json.Unmarshal([]byte(stored), r.clusters[a]); err != nil {
		t.Fatal(err)
	}
	verdict := revoke.Named(r, revoke.Observations{}, secret)[0]
	if verdict.Revocable() || !strings.Contains(fmt.Sprint(verdict.Holders), "the next sync completes it") {
		t.Errorf("the verdict is %+v", verdict)
	}
}

func BenchmarkVerdictsAmongBundles(b *testing.B) {
	var bundle []string
	for i := range 150 {
		bundle = append(bundle, fmt.Sprintf("%08d", i))
	}
	r := rotated()
	for i := range 5000 {
		r.addUser(fmt.Sprint("c", i), hypershift.TrustBundlePath, state.Credentials(strings.Join(bundle, " ")))
	}
	for b.Loop() {
		if !revoke.Changed(r, revoke.Observations{})[0].Revocable() {
			b.Fatal("the verdict is no")
		}
	}
}

func TestABookThatIsKeptUpSaysWhatAFreshOneDoes(t *testing.T) {
	r, book := rotated(), &revoke.Book{}
	add := func(name string, credentials state.Credentials) func() {
		return func() { r.addUser(name, path, credentials) }
	}
	remove := func(name string) func() { return func() { delete(r.clusters, fleet.NewID(a.Kind, "other", name)) } }
	for i, step := range []struct {
		edit    func()
		holders int
	}{
		{func() {}, 0},
		{add("c", "old@z"), 1}, {add("d", "old@z"), 2}, {add("e", "old@z"), 3},
		{remove("d"), 2}, {add("c", "fresh@z"), 1}, {remove("e"), 0},
		{add("c", state.TooMany), 1}, {remove("c"), 0},
	} {
		step.edit()
		got, fresh := book.Changed(r, revoke.Observations{}), revoke.Changed(r, revoke.Observations{})
		if !reflect.DeepEqual(got, fresh) || len(got) != 1 || len(got[0].Holders) != step.holders {
			t.Fatalf("step %d: the book says %+v, and a fresh one %+v; want %d holders", i, got, fresh, step.holders)
		}
	}
}
