package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/guard"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

type edits = []fixtures.Edit

const web = "NodePool/prod-web"

var (
	key    = state.Key("key")
	webID  = fleet.NewID(hypershift.NodePool, fixtures.Namespace, "prod-web")
	resize = fixtures.Set(web, "spec.platform.aws.instanceType", "m6i.xlarge")
	retune = fixtures.Source("ConfigMap/chrony", "config",
		"{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: a}, spec: {kubeletConfig: {maxPods: 9}}}")
)

func pause(until string) fixtures.Edit { return fixtures.Set(web, "spec.pausedUntil", until) }

func worldOf(repo fixtures.Repo) guard.World {
	return func(id fleet.ID) tree.Map { return repo.Objects[id.Kind+"/"+id.Name] }
}

func digestOf(repo fixtures.Repo) string {
	return key.Digest(hypershift.Newest().RolloutInputs(hypershift.Pool{
		NodePool: repo.Objects[web], Cluster: repo.Objects["HostedCluster/prod"],
		Source: func(kind, name string) tree.Map { return repo.Objects[kind+"/"+name] },
	}).Canonical())
}

func TestCheckWrite(t *testing.T) {
	built := fixtures.Base("aws")
	for _, c := range []struct {
		name string
		// live has happened since the nodes were built. admitted is what the gates let through, and follows comes later.
		live, admitted, follows edits
		write                   fixtures.Edit
		recordLost              bool
		refusal                 string
	}{
		{name: "scaling needs no permit", write: fixtures.Set(web, "spec.replicas", "9")},
		{name: "a new template needs one", write: resize, refusal: "no gate has admitted"},
		{name: "so does a source", write: retune, refusal: "no gate has admitted"},
		{name: "and a field of the cluster", write: fixtures.Set("HostedCluster/prod", "spec.pullSecret.name", "other"), refusal: "no gate"},
		{name: "an admitted change lands", write: resize, admitted: edits{resize}},
		{name: "another than the admitted one does not", write: resize, admitted: edits{retune}, refusal: "something other"},
		{name: "a part lands if the rest follows", write: retune, admitted: edits{resize, retune}, follows: edits{resize}},
		{name: "a pool without nodes takes anything", live: edits{fixtures.Set(web, "spec.replicas", "0")}, write: resize},
		{name: "so does one that is paused for good", live: edits{pause(`"true"`)}, write: resize},
		{name: "but not one whose pause ends", live: edits{pause("2100-01-01T00:00:00Z")}, write: resize, refusal: "no gate"},
		{name: "an idle pause may end", live: edits{pause(`"true"`)}, write: pause("null")},
		{name: "unless its record is lost", live: edits{pause(`"true"`)}, write: pause("null"), recordLost: true, refusal: "release"},
		{name: "one with changes behind it may not", live: edits{pause(`"true"`), resize}, write: pause("null"), refusal: "release"},
		{name: "nor get an end time", live: edits{pause(`"true"`), resize}, write: pause("2100-01-01T00:00:00Z"), refusal: "release"},
		{name: "but it may be admitted", live: edits{pause(`"true"`), resize}, write: pause("null"), admitted: edits{resize}},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := built.With(c.live...)
			after := live.With(c.write)
			id := fleet.NewID(c.write.Kind, fixtures.Namespace, c.write.Name)
			if c.write.Op == "add" {
				id = fleet.NewObject(fixtures.Decode(string(c.write.Object))).ID
			}
			judge := guard.Guard{Rules: hypershift.Newest(), Key: key, Now: fixtures.Now, Start: worldOf(live)}
			if !c.recordLost {
				judge.Records = map[fleet.ID]*state.Cluster{
					fleet.NewObject(built.Objects[web]).Cluster(): {Pools: map[string]*state.Pool{webID.Name: {Built: digestOf(built)}}},
				}
			}
			var permit guard.Permit
			if c.admitted != nil {
				permit.Targets = map[fleet.ID]string{webID: digestOf(built.With(c.admitted...))}
			}
			if c.follows != nil {
				permit.Outstanding = map[fleet.ID]tree.Map{webID: after.With(c.follows...).Objects[web]}
			}
			err := judge.CheckWrite(guard.Write{
				ID: id, Live: worldOf(live)(id), Result: worldOf(after)(id), Others: worldOf(live), Pools: []fleet.ID{webID}, Permit: permit,
			})
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %v, want a refusal with %q", err, c.refusal)
			}
		})
	}
}

func TestCheckDelete(t *testing.T) {
	objects := map[fleet.ID]*fleet.Object{}
	for _, content := range fixtures.Base("aws").With(
		fixtures.Set("HostedCluster/prod", "status.secretEncryption.activeKey.aescbc.secret.name", "old-key"),
	).Objects {
		object := fleet.NewObject(content)
		objects[object.ID] = object
	}
	secret := func(name string) fleet.ID { return fleet.NewID(hypershift.Secret, fixtures.Namespace, name) }
	git := &fleet.Snapshot{Rejected: []fleet.ID{secret("broken")}}
	for name, refused := range map[string]bool{"pull-secret": true, "old-key": true, "broken": true, "unused": false} {
		if err := guard.CheckDelete(secret(name), git, guard.NewIndex(objects), func(fleet.ID) tree.Map { return nil }); (err != nil) != refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAControlPlaneGoesOnlyWhereItWasAdmitted(t *testing.T) {
	id, live := fleet.NewID(hypershift.HostedCluster, fixtures.Namespace, "prod"), fixtures.Base("aws").Objects["HostedCluster/prod"]
	for _, field := range []string{"release", "controlPlaneRelease"} {
		result := tree.With(live, "example.com/release:4.21.0", "spec", field, "image")
		for refusal, admitted := range map[string]map[fleet.ID]hypershift.ControlPlane{
			"no gate": nil, "something other": {id: {Release: "another"}}, "<nil>": {id: hypershift.ControlPlaneOf(result)},
		} {
			err := guard.Guard{}.CheckWrite(guard.Write{ID: id, Live: live, Result: result, Permit: guard.Permit{Upgrades: admitted}})
			if !strings.Contains(fmt.Sprint(err), refusal) {
				t.Errorf("spec.%s: got %v, want %s", field, err, refusal)
			}
		}
	}
}
