package e2e

import (
	"encoding/json"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestTheCAOfAnOpenStackIdentityIsFollowed(t *testing.T) {
	w := newOpenStackWorld(t, standin.Main, "4.19.3")
	manifests := w.Read("clusters/openstack.yaml")
	setCA := func(ca string) {
		w.Write("clusters/openstack.yaml", manifests)
		w.Replace("clusters/openstack.yaml", "  clouds.yaml: |", "  cacert: "+tree.JSON(ca)+"\n  clouds.yaml: |")
	}

	w.recordIdentityAsTheFirstRelease()
	w.sync(0)
	if rotations := w.status("osp").Rotations; len(rotations) > 0 {
		t.Fatalf("a record of the first release gives the rotations %+v", rotations)
	}

	for _, ca := range []string{string(testenv.NewCA(t)), string(testenv.NewCA(t))} {
		setCA(ca)
		w.commitAndSync(0, "--wait")
		rotations := w.status("osp").Rotations
		if len(rotations) != 1 || rotations[0].Object != "Secret/"+w.name+"/cloud-creds" {
			t.Fatalf("a new cacert gives the rotations %+v", rotations)
		}
		w.expect(secrets, w.name+"-osp/cloud-creds", "data[cacert]", ca)
	}

	w.Write("clusters/openstack.yaml", manifests)
	w.commitAndSync(0).expectProblem("CopyHazard", "never removes cacert")
}

// recordIdentityAsTheFirstRelease gives the record of osp the digest that it had when only clouds.yaml was followed.
func (w *world) recordIdentityAsTheFirstRelease() {
	const records = "gitsync/"
	name := records + w.name + ".cluster." + w.name + ".osp"
	key := state.Key(w.field(secrets, records+w.name+".digest-key", "data[key]"))
	clouds := tree.Get(w.getIn(secrets, w.name, "cloud-creds"), "data", "clouds.yaml")
	digest := []string{"delivery", "sources", "spec.platform.openstack.identityRef.name", "digest"}

	var record tree.Map
	w.must(json.Unmarshal([]byte(w.field(configMaps, name, "data[record]")), &record))
	if len(key) == 0 || tree.String(record, digest...) == "" {
		w.Fatalf("there is no key, or no digest in %s", tree.JSON(record))
	}
	record = tree.With(record, key.Digest(tree.JSON(tree.Map{"clouds.yaml": clouds})), digest...)
	w.edit(configMaps, name, tree.JSON(tree.Map{"data": tree.Map{"record": tree.JSON(record)}}))
}
