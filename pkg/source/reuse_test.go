package source_test

import (
	"fmt"
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

var reused = files{
	"clusters/plain/a.yaml": configMap("a", "x"), "clusters/plain/b.yaml": configMap("b", "x"),
	"clusters/plain/deep/c.yaml": configMap("c", "x"),
	"base/kustomization.yaml":    "resources: [pool.yaml]\n", "base/pool.yaml": pool("web"),
	"clusters/built/kustomization.yaml": "resources: [../../base]\nnamePrefix: built-\n",
}

func TestUnchangedObjectsAreShared(t *testing.T) {
	repo := newRepo(t, reused)
	repository := open(t, source.Options{Location: repo.Dir})
	before := read(t, repository, repo.Commit("first"))
	write(repo, files{"clusters/plain/a.yaml": configMap("a", "z"), "base/README.md": "Not read."})
	after := read(t, repository, repo.Commit("second"))
	wantObjects(t, after, "a", "b", "built-web", "c")
	for id, object := range after.Objects {
		wantEqual(t, id.String()+" is shared", id.Name != "a", object == before.Objects[id])
	}
	wantEqual(t, "changed", []fleet.ID{fleet.NewID("ConfigMap", "clusters", "a")}, after.ChangedSince(before))
}

// described is all that a snapshot says, in a form that can be compared.
func described(snapshot *fleet.Snapshot) []any {
	places := map[string]string{}
	for id, object := range snapshot.Objects {
		places[id.String()] = fmt.Sprint(object.File, ":", object.Locate("metadata.name"))
	}
	return []any{contents(snapshot), places, snapshot.Problems, snapshot.Unreadable, snapshot.Rejected, len(snapshot.CRDs)}
}

func TestCachedSnapshotEqualsAFreshOne(t *testing.T) {
	repo := newRepo(t, reused)
	cached := open(t, source.Options{Location: repo.Dir})
	commits := []string{repo.Commit("first")}
	previous := described(read(t, cached, commits[0]))
	for _, step := range []struct {
		name string
		edit files
	}{
		{"edit a base", files{"base/pool.yaml": pool("db")}},
		{"comment in a base", files{"base/pool.yaml": "# The database.\n" + pool("db")}},
		{"name a missing file in a base", files{"base/kustomization.yaml": "resources: [pool.yaml, more]\n"}},
		{"add it as a directory", files{"base/more/README.md": "Soon."}},
		{"remove the directory", files{"base/more": "-"}},
		{"add it as a file", files{"base/more": pool("more")}},
		{"second kustomization in a base", files{"base/kustomization.yml": "resources: []\n"}},
		{"remove the first", files{"base/kustomization.yaml": "-"}},
		{"edit a file", files{"clusters/plain/a.yaml": configMap("a", "z")}},
		{"make it a duplicate", files{"clusters/plain/a.yaml": configMap("b", "z")}},
		{"leave a placeholder in it", files{"clusters/plain/a.yaml": configMap("a", "'${A}'")}},
		{"mend it", files{"clusters/plain/a.yaml": configMap("a", "x")}},
		{"add a file", files{"clusters/plain/d e.yaml": configMap("d", "x")}},
		{"remove a file", files{"clusters/plain/a.yaml": "-"}},
		{"move a file", files{"clusters/plain/b.yaml": "-", "clusters/plain/deep/b.yaml": configMap("b", "x")}},
		{"exclude a file", files{source.ProfileFile: profile + "exclude: ['**/d e.yaml']\n"}},
		{"exclude nothing, in the same words", files{source.ProfileFile: profile + "exclude: ['**/d', 'e.yaml']\n"}},
		{"nest a kustomization", files{"clusters/plain/deep/kustomization.yaml": "resources: [c.yaml]\n"}},
		{"list it as a root", files{source.ProfileFile: profileHead + "roots: [clusters/*, clusters/*/deep]\n"}},
		{"exclude the parent of a root", files{
			source.ProfileFile: profileHead + "roots: [clusters/*, clusters/*/deep]\nexclude: [clusters/plain]\n",
		}},
		{"add another kind", files{
			source.ProfileFile:   profile,
			"clusters/role.yaml": "{apiVersion: x.io/v1, kind: Role, metadata: {name: r}}",
		}},
		{"manage it", files{source.ProfileFile: profile + "extraKinds: [Role]\n"}},
		{"add CRDs", files{
			source.ProfileFile:           profile + "crds: {platforms: [AWS], source: {path: clusters/plain/crds}}\n",
			"clusters/plain/crds/a.yaml": crd("a"),
		}},
		{"add another", files{"clusters/plain/crds/b.yaml": crd("b")}},
		{"drop the source", files{source.ProfileFile: profile}},
	} {
		write(repo, step.edit)
		commits = append(commits, repo.Commit(step.name))
		fresh := described(read(t, open(t, source.Options{Location: repo.Dir}), "HEAD"))
		wantEqual(t, step.name, fresh, described(read(t, cached, "HEAD")))
		if fmt.Sprint(fresh) == fmt.Sprint(previous) {
			t.Errorf("%s: the step changes nothing", step.name)
		}
		previous = fresh
	}

	// A service also reads older commits, merges and the working tree in between.
	for _, commit := range commits {
		_, err := cached.WorkingTree(t.Context())
		check(t, err)
		merged, err := cached.Merge(t.Context(), commits[0], commit)
		check(t, err)
		fresh := described(read(t, open(t, source.Options{Location: repo.Dir}), commit))
		wantEqual(t, "merged", fresh, described(merged))
		wantEqual(t, "read again", fresh, described(read(t, cached, commit)))
	}
}
