package plan_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/output/describe"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
	"github.com/gitsync-hcp/gitsync/test/planted"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func newSite(t *testing.T) (planted.Site, source.Keys) {
	identity, recipient := testenv.NewAgeKey(t)
	return planted.Site{T: t, Namespace: "clusters", Recipient: recipient}, source.Keys{Age: []byte(identity)}
}

func plantNamed(t *testing.T, name string) planted.Plant {
	plants := planted.All()
	i := slices.IndexFunc(plants, func(plant planted.Plant) bool { return plant.Name == name })
	if i < 0 {
		t.Fatalf("there is no plant %q", name)
	}
	return plants[i]
}

// outputsOf returns all that the commands can print of some revisions, and of the step from each to the next.
func outputsOf(revisions ...*fleet.Snapshot) string {
	var outputs []string
	var previous *fleet.Snapshot
	for _, revision := range revisions {
		p := plan.Between(previous, revision, plan.Options{Now: fixtures.Now})
		outputs, previous = append(outputs, tree.JSON(p), text(p), report.Markdown(p, "", 0), tree.JSON(revision.Problems)), revision
		for _, object := range revision.Objects {
			outputs = append(outputs, tree.JSON(plan.Redacted(object)))
		}
	}
	return strings.Join(outputs, "\n")
}

// holds reports whether the mark has arrived in an object.
func holds(revision *fleet.Snapshot, mark string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(revision.Objects)), func(object *fleet.Object) bool {
		return (object.Decrypted || len(object.SecretFields) > 0) && planted.Find(tree.JSON(object.Content), mark) != ""
	})
}

func TestEveryPlantedSecretArrivesAndStaysHidden(t *testing.T) {
	const mark = "zxhunter2correcthorse"
	site, keys := newSite(t)
	without := fixtures.Read(site.Files(planted.Plant{}, ""), keys)
	for _, plant := range planted.All() {
		t.Run(plant.Name, func(t *testing.T) {
			t.Parallel()
			with := fixtures.Read(site.Files(plant, mark), keys)
			if plant.Refused != (len(with.Unreadable) > 0) || !plant.Refused && !holds(with, mark) {
				t.Errorf("the plant has not taken as it should; problems: %v", with.Problems)
			}
			if found := planted.Find(outputsOf(without, with, without), mark); found != "" {
				t.Error(found)
			}
		})
	}
}

func TestNoHistoryShowsAPlantedSecret(t *testing.T) {
	site, keys := newSite(t)
	plants := append(planted.All(), planted.Plant{})
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SampledFrom([]source.Keys{keys, {}}).Draw(t, "keys")
		marks := rapid.SliceOfN(rapid.StringMatching(planted.Marks), 3, 3).Draw(t, "marks")
		var revisions []*fleet.Snapshot
		plant := rapid.SampledFrom(plants).Draw(t, "plant")
		for _, mark := range marks {
			if rapid.Bool().Draw(t, "moves") {
				plant = rapid.SampledFrom(plants).Draw(t, "plant")
			}
			revisions = append(revisions, fixtures.Read(site.Files(plant, mark), keys))
		}
		outputs := outputsOf(revisions...)
		for _, mark := range marks {
			if found := planted.Find(outputs, mark); found != "" {
				t.Fatal(found)
			}
		}
	})
}

func TestFieldsBesideASecretAreShown(t *testing.T) {
	site, keys := newSite(t)
	for _, name := range []string{"a Secret to a rollout input", "an encrypted patch", ".Values.token to a rollout input"} {
		before := site.Files(plantNamed(t, name), "zxhunter2correcthorse")
		after := maps.Clone(before)
		for file, text := range before {
			after[file] = strings.NewReplacer("replicas: 3", "replicas: 5", "size: small", "size: large").Replace(text)
		}
		p := plan.Between(fixtures.Read(before, keys), fixtures.Read(after, keys), plan.Options{Now: fixtures.Now})
		for _, line := range []string{"- 3", "+ 5", "- small", "+ large"} {
			expectText(t, p, line)
		}
	}
}

func TestAPreviewHidesTheSecretsOfAClusterWithAnAlias(t *testing.T) {
	const mark = "zxhunter2correcthorse"
	site, _ := newSite(t)
	with := fixtures.Read(site.Files(plantNamed(t, "a Secret to an annotation"), mark), source.Keys{})
	without := fixtures.Read(site.Files(planted.Plant{}, ""), source.Keys{})
	record := &state.Cluster{
		Namespace: "clusters", Name: "prod",
		Aliases: []state.Alias{{Path: hypershift.PullSecretPath, Git: "prod-pull-secret", Live: "former"}},
	}
	hints := observed.Hints{Records: map[fleet.ID]*state.Cluster{record.ID(): record}}
	p := describe.Between(with, without, hints, describe.Options{Now: fixtures.Now})
	expectText(t, p, "metadata.annotations")
	expect(t, p, "the secret", planted.Find(tree.JSON(p), mark), "")
}

// A withheld mirror is kept in a record.
func TestSecretMirrorsAreNotWithheld(t *testing.T) {
	site, keys := newSite(t)
	for origin, want := range map[string]string{
		"a Secret": "prod-batch:replace prod-web:replace", "a plain file": "prod-batch:patch! prod-web:patch!",
	} {
		before := site.Files(plantNamed(t, "a Secret to a ConfigMap"), "mirror.example.com")
		before["gitsync.yaml"] = strings.Replace(before["gitsync.yaml"], "preflight: false",
			"agent: {image: agents.example.com/gitsync-agent@sha256:"+strings.Repeat("a", 64)+"}", 1)
		after := maps.Clone(before)
		after["prod/cluster.yaml"] += "  imageContentSources: [{source: a.example.com, mirrors: [b.example.com]}]\n"
		if origin == "a Secret" {
			after["prod/kustomization.yaml"] = strings.NewReplacer("name: settings", "name: prod", "data.token']", "spec.imageContentSources.0.mirrors.0']").
				Replace(after["prod/kustomization.yaml"])
		}
		p := plan.Between(fixtures.Read(before, keys), fixtures.Read(after, keys), plan.Options{Now: fixtures.Now})
		expect(t, p, "pools with a mirror from "+origin, strings.ReplaceAll(verdicts(p), "?", ""), want)
	}
}

func TestAVerdictOnCiphertextIsNotCertain(t *testing.T) {
	site, keys := newSite(t)
	generated := func() map[string]string {
		files := site.Files(plantNamed(t, "an encrypted file to a ConfigMap"), "zxhunter2correcthorse")
		files["prod/names.yaml"] = "nameReference: [{kind: Secret, fieldSpecs: [{kind: HostedCluster, path: spec/pullSecret/name}]}]"
		files["prod/cluster.yaml"] = strings.Replace(files["prod/cluster.yaml"], "prod-pull-secret", "origin", 1)
		files["prod/kustomization.yaml"] += "configurations: [names.yaml]\n"
		return files
	}
	between := func(before, after map[string]string, keys source.Keys) *plan.Plan {
		return plan.Between(fixtures.Read(before, keys), fixtures.Read(after, keys), plan.Options{Now: fixtures.Now})
	}
	repositories := map[string]func() map[string]string{"a generator's hash": generated}
	for _, name := range []string{
		"an encrypted Secret to a rollout input", "an encrypted file to a rollout input", "an encrypted patch", ".Values.token to a rollout input",
	} {
		repositories[name] = func() map[string]string { return site.Files(plantNamed(t, name), "zxhunter2correcthorse") }
	}
	for name, encrypt := range repositories {
		t.Run(name, func(t *testing.T) {
			before, after := encrypt(), encrypt()
			p := between(before, after, keys)
			expect(t, p, "pools with the key", verdicts(p), "")
			p = between(before, after, source.Keys{})
			expect(t, p, "a pool may roll", slices.ContainsFunc(p.Pools, func(pool plan.Pool) bool { return pool.StockRollout }), true)
			expect(t, p, "a pool is certain", slices.ContainsFunc(p.Pools, func(pool plan.Pool) bool { return pool.Certain }), false)
		})
	}

	t.Run("an edit beside ciphertext that stays", func(t *testing.T) {
		before := generated()
		after := maps.Clone(before)
		after["prod/cluster.yaml"] = strings.Replace(before["prod/cluster.yaml"], "\nspec:\n", "\nspec:\n  imageContentSources: [{source: a.example.com, mirrors: [b.example.com]}]\n", 1)
		p := between(before, after, source.Keys{})
		expect(t, p, "pools", verdicts(p), "prod-batch:replace prod-web:replace")
		expectText(t, p, "b.example.com")
	})
}
