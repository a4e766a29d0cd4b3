package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

var changes = func() *rapid.Generator[change] {
	cases := fixtures.Cases()
	return rapid.Custom(func(t *rapid.T) change {
		c := cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")]
		if rapid.Bool().Draw(t, "agent") {
			c.Before = slices.Concat(c.Before, edits{agentOn})
		}
		return change{base: c.Base, before: c.Before, after: c.After}
	})
}()

// scatter reads a repository whose objects are shuffled, and dealt out to files of several formats.
func scatter(t *rapid.T, repo fixtures.Repo) *fleet.Snapshot {
	files := map[string]string{source.ProfileFile: fixtures.Encode(repo.Profile)}
	names := rapid.Permutation(slices.Sorted(maps.Keys(repo.Objects))).Draw(t, "order")
	for len(names) > 0 {
		var objects []any
		var documents []string
		for range rapid.IntRange(1, len(names)).Draw(t, "objects in the file") {
			objects, documents, names = append(objects, repo.Objects[names[0]]), append(documents, fixtures.Encode(repo.Objects[names[0]])), names[1:]
		}
		file := fmt.Sprintf("clusters/%s%d", rapid.StringMatching(`([a-c]/){0,2}`).Draw(t, "directory"), len(names))
		switch stream := strings.Join(documents, "---\n"); rapid.IntRange(0, 2).Draw(t, "format") {
		case 0:
			files[file+".yaml"] = "# A comment.\n---\n" + stream + "---\n"
		case 1:
			files[file+".yml"] = "\ufeff" + strings.ReplaceAll(stream, "\n", "\r\n")
		default:
			files[file+".json"] = tree.JSON(tree.Map{"apiVersion": "v1", "kind": "List", "items": objects})
		}
	}
	return fixtures.Read(files, source.Keys{})
}

func TestAStateAgainstItselfIsAnEmptyPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, repo := changes.Draw(t, "change").repos()
		options := plan.Options{Now: fixtures.Now}
		if rapid.Bool().Draw(t, "schemas") {
			options.CRDs = crds()
		}
		got := plan.Between(scatter(t, repo), scatter(t, repo), options)
		if diff := cmp.Diff(plan.Empty(), got, cmpopts.IgnoreFields(plan.Plan{}, "Operator")); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestOrderAndLayoutOfFilesDoNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := changes.Draw(t, "change")
		from, to := c.repos()
		scattered := plan.Between(scatter(t, from), scatter(t, to), plan.Options{Now: fixtures.Now})
		if diff := cmp.Diff(c.plan(), scattered, cmpopts.IgnoreFields(plan.Change{}, "File"), cmpopts.IgnoreFields(fleet.Problem{}, "File", "Line")); diff != "" {
			t.Fatal(diff)
		}
	})
}

// exemptions are the fields under spec.platform whose change rolls nothing, with the reason.
var exemptions = map[string]string{
	"aws.resourceTags": "tags are left out of the hash",
	"azure.image.azureMarketplace.imageGeneration": "it only picks a default image",
	"gcp.resourceLabels":                           "labels are left out of the hash",
	"kubevirt.rootVolume.type":                     "it has one valid value",
	"openstack.additionalPorts.*.description":      "HyperShift writes its own",
	"powervs.imageDeletePolicy":                    "it goes to the image",
	"powervs.storageType":                          "it goes to the image",
	"ibmcloud":                                     "the platform has no machines",
}

// prerequisites make a field count that HyperShift reads only beside another.
var prerequisites = map[string]string{
	"aws.placement.spot":            "{aws: {placement: {marketType: Spot}}}",
	"azure.diagnostics.userManaged": "{azure: {diagnostics: {storageAccountType: UserManaged}}}",
	"azure.image.imageID":           "{azure: {image: {type: ImageID}}}",
	"azure.image.type":              "{azure: {image: {imageID: /image}}}",
	"kubevirt.attachDefaultNetwork": "{kubevirt: {additionalNetworks: [{name: a/b}]}}",
}

func lookUp(table map[string]string, field string) string {
	for prefix, value := range table {
		if strings.HasPrefix(field+".", prefix+".") {
			return value
		}
	}
	return ""
}

// platformFields returns the schema of every leaf in a pool's platform sections, by a path in which "*" is a list item.
func platformFields(t *testing.T) map[string]tree.Map {
	fields := map[string]tree.Map{}
	var walk func(path []string, node tree.Map)
	walk = func(path []string, node tree.Map) {
		switch {
		case node["items"] != nil:
			walk(append(path, "*"), tree.Object(node, "items"))
		case node["properties"] != nil:
			for name, child := range tree.Object(node, "properties") {
				walk(append(path, name), tree.Object(child))
			}
		case len(path) > 1:
			fields[strings.Join(path, ".")] = node
		}
	}
	for _, crd := range crds() {
		if crd.Name == schema.CRDName("NodePool") {
			content, err := crd.Decode()
			if err != nil {
				t.Fatal(err)
			}
			walk(nil, tree.Object(content, tree.ParsePath("spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.platform")...))
		}
	}
	return fields
}

// valuesOf generates values for a leaf, none of them empty.
func valuesOf(node tree.Map) *rapid.Generator[any] {
	words := rapid.StringMatching(`x[a-z]{3,8}`)
	switch choices := slices.DeleteFunc(slices.Clone(tree.List(node, "enum")), func(v any) bool { return v == "" }); {
	case len(choices) > 1:
		return rapid.SampledFrom(choices)
	case node["type"] == "boolean":
		return rapid.Bool().AsAny()
	case node["type"] == "integer", node["x-kubernetes-int-or-string"] == true:
		return rapid.IntRange(1, 500).AsAny()
	case node["type"] == "object":
		return rapid.Map(words, func(word string) any { return tree.Map{"key": word} })
	}
	return words.AsAny()
}

func nest(path []string, value any) any {
	switch {
	case len(path) == 0:
		return value
	case path[0] == "*":
		return []any{nest(path[1:], value)}
	}
	return tree.Map{path[0]: nest(path[1:], value)}
}

func TestEveryPlatformFieldRollsUnlessExempt(t *testing.T) {
	pools := map[string]string{"aws": web, "azure": "NodePool/az-web", "kubevirt": kvWeb, "agent": "NodePool/metal-b",
		"openstack": "NodePool/osp-web", "gcp": "NodePool/gcp-web", "powervs": "NodePool/power-web"}
	fields := platformFields(t)
	if len(fields) < 50 {
		t.Fatalf("found only %d fields in the CRD", len(fields))
	}
	for field, node := range fields {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			path := strings.Split(field, ".")
			base, pool, setup := path[0], pools[path[0]], edits{}
			if base == "ibmcloud" {
				base, pool, setup = "aws", web, edits{set(web, "spec.platform", "{type: IBMCloud, aws: null}")}
			}
			if prerequisite := lookUp(prerequisites, field); prerequisite != "" {
				setup = append(setup, set(pool, "spec.platform", prerequisite))
			}
			repo := fixtures.Base(base).With(setup...)
			maps.DeleteFunc(repo.Objects, func(name string, _ tree.Map) bool { return name != pool && strings.HasPrefix(name, "NodePool/") })
			snapshot := repo.Snapshot()
			// Editing the snapshot spares reading the files for every value.
			with := func(value any) *fleet.Snapshot {
				edited := *snapshot
				object := fleet.NewObject(repo.With(set(pool, "spec.platform", tree.JSON(nest(path, value)))).Objects[pool])
				edited.Objects = maps.Clone(snapshot.Objects)
				edited.Objects[object.ID] = object
				return &edited
			}
			rapid.Check(t, func(t *rapid.T) {
				values := rapid.SliceOfNDistinct(valuesOf(node), 2, 2, tree.JSON).Draw(t, "values")
				p := plan.Between(with(values[0]), with(values[1]), plan.Options{Now: fixtures.Now})
				rolls := slices.ContainsFunc(p.Pools, func(pool plan.Pool) bool { return pool.StockRollout && pool.Certain && pool.Action == plan.Replace })
				if why := lookUp(exemptions, field); rolls != (why == "") {
					t.Fatalf("rolls for certain: %v; exemption: %q\n%s", rolls, why, text(p))
				}
			})
		})
	}
}
