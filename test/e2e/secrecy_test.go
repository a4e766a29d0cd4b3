package e2e

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/planted"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var plantSeed = flag.Int("plants", 1, "the seed of the planted secrets; another number tries others")

// garden is a world whose repository is replaced by one plant after another.
type garden struct {
	*world
	site  planted.Site
	marks []string
}

func newGarden(t *testing.T) *garden {
	w := newWorld(t)
	identity, recipient := testenv.NewAgeKey(t)
	w.environment = append(w.environment, "SOPS_AGE_KEY="+identity)
	return &garden{world: w, site: planted.Site{T: t, Namespace: w.name, Recipient: recipient}}
}

func (g *garden) plant(plant planted.Plant, mark string) string {
	g.Logf("planting %s: %s", mark, plant.Name)
	for _, old := range []string{"prod", "chart", "values.sops.yaml"} {
		g.must(os.RemoveAll(filepath.Join(g.Dir, old)))
	}
	for file, text := range g.site.Files(plant, mark) {
		g.Write(file, text)
	}
	g.marks = append(g.marks, mark)
	return g.Commit("plant")
}

func (g *garden) plantNamed(name, mark string) {
	plants := append(planted.All(), planted.Plant{})
	g.plant(plants[slices.IndexFunc(plants, func(plant planted.Plant) bool { return plant.Name == name })], mark)
}

func (g *garden) scan(what, output string) {
	g.Helper()
	for _, mark := range g.marks {
		if found := planted.Find(output, mark); found != "" {
			g.Errorf("%s shows %s", what, found)
		}
	}
}

// scanCommand runs gitsync and scans what it prints, whether or not it succeeds.
func (g *garden) scanCommand(withKey bool, arguments ...string) string {
	g.Helper()
	command, output := g.command(g.Context(), arguments...), &bytes.Buffer{}
	command.Stdout, command.Stderr = output, output
	if !withKey {
		command.Env = slices.DeleteFunc(slices.Clone(command.Env), func(variable string) bool { return strings.HasPrefix(variable, "SOPS_") })
	}
	_ = command.Run() // Many plants are errors.
	if command.ProcessState.ExitCode() == 1 {
		g.Errorf("%v could not run: %s", arguments, output)
	}
	g.scan(strings.Join(arguments, " "), output.String())
	return output.String()
}

// scanCluster scans the records, the history and the events.
func (g *garden) scanCluster() {
	g.Helper()
	events := schema.GroupVersionResource{Version: "v1", Resource: "events"}
	for resource, namespace := range map[schema.GroupVersionResource]string{configMaps: "gitsync", events: ""} {
		list, err := g.admin.Resource(resource).Namespace(namespace).List(g.Context(), metav1.ListOptions{})
		g.must(err)
		g.scan(resource.Resource, tree.JSON(list))
	}
}

func TestNoCommandShowsAPlantedSecret(t *testing.T) {
	g := newGarden(t)
	g.plantNamed("", "zxnotplantedanywhere")
	g.sync(0)
	for i := range 12 {
		seed := *plantSeed*100 + i
		g.plant(rapid.SampledFrom(planted.All()).Example(seed), rapid.StringMatching(planted.Marks).Example(seed))
		for _, format := range []string{"text", "markdown", "json"} {
			g.scanCommand(true, "plan", "--live", "-o", format)
		}
		g.scanCommand(false, "plan", "--live", "-o", "json")
		g.scanCommand(i%2 == 0, "plan", "--from", "HEAD~1")
		for _, command := range []string{"validate", "render", "sync", "drift", "status", "history"} {
			g.scanCommand(true, command)
		}
		g.scanCluster()
	}
}

func TestTheServiceShowsNoPlantedSecret(t *testing.T) {
	g := newGarden(t)
	g.plantNamed("", "zxnotplantedanywhere")
	service := g.run()
	for i := range 8 {
		seed := *plantSeed*100 + 50 + i
		service.awaitCommit(g.plant(rapid.SampledFrom(planted.All()).Example(seed), rapid.StringMatching(planted.Marks).Example(seed)))
		for _, route := range []string{"/", "/status.json", "/metrics"} {
			status, page := service.get(route)
			if status != 200 {
				t.Errorf("%s answers %d", route, status)
			}
			g.scan(route, page)
		}
	}
	g.scan("the log", service.log())
	g.scanCluster()
}

func TestASecretStaysHiddenAfterGitHasDroppedIt(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*garden){
		"with its records":   func(*garden) {},
		"with records lost":  func(g *garden) { g.editInventory(nil) },
		"with older records": func(g *garden) { g.editInventory(withoutSecrecy) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newGarden(t)
			for _, plant := range []string{"a Secret to a ConfigMap", ".Values.token to an annotation's key", "an encrypted patch"} {
				g.plantNamed(plant, "zxhunter2correcthorse")
				g.scanCommand(true, "sync")
				spoil(g)
				g.plantNamed("", "zxnotplantedanywhere")
				g.Replace("prod/batch.yaml", "replicas: 2", "replicas: 4")
				g.Commit("grow")
				g.expectText(g.scanCommand(true, "plan", "--live"), "hidden", "- 2", "+ 4")
				g.scanCommand(true, "sync")
				g.scanCluster()
			}
			// The inventory knows again, and the field is an ordinary one.
			g.Replace("prod/settings.yaml", "blank-token", "none")
			g.expectText(g.scanCommand(true, "plan", "--live"), "- blank-token")
		})
	}
}

// withoutSecrecy makes a record of the inventory as a release wrote it that did not know of secrecy.
func withoutSecrecy(record string) string {
	return strings.ReplaceAll(record, `"secrecy":`, `"unknown":`)
}

func TestASyncCompletesOlderRecords(t *testing.T) {
	g := newGarden(t)
	g.plantNamed("a Secret to a ConfigMap", "zxhunter2correcthorse")
	g.sync(0)
	g.editInventory(withoutSecrecy)
	if changes := g.sync(0).Changes; len(changes) > 0 {
		t.Errorf("the sync changed %v", changes)
	}
	g.plantNamed("", "zxnotplantedanywhere")
	g.Replace("prod/settings.yaml", "size: small", "size: large")
	g.expectText(g.scanCommand(true, "plan", "--live"), "(value hidden)", "- small")
}

func TestASecretIsRecordedBeforeItIsWritten(t *testing.T) {
	g := newGarden(t)
	g.plantNamed("", "zxnotplantedanywhere")
	g.sync(0)
	g.plantNamed("an encrypted patch", "zxhunter2correcthorse")
	g.proxy.SetHook(func(request testenv.Request, _ bool) bool {
		isWritten := g.field(pools, "prod-web", instanceType) != "m6i.large"
		return isWritten && request.Writes() && strings.Contains(request.Path, ".inventory.")
	})
	g.gitsync(1, "sync")
	g.proxy.SetHook(nil)
	g.expect(pools, "prod-web", instanceType, "zxhunter2correcthorse")
	g.plantNamed("", "zxnotplantedanywhere")
	g.expectText(g.scanCommand(true, "plan", "--live"), "(value hidden)")
}

func TestASecretThatTheOperatorQuotesIsHidden(t *testing.T) {
	g := newGarden(t)
	g.marks = []string{"zxhunter2correcthorse", "zxproxypassword"}
	g.addCluster("a")
	g.Remove("clusters/a/web.yaml")
	g.Remove("clusters/a/batch.yaml")
	g.addToSpec("clusters/a/cluster.yaml", "channel: "+g.marks[0])
	g.Write("clusters/a/cluster.yaml", testenv.EncryptFields(t, g.site.Recipient, g.Read("clusters/a/cluster.yaml"), "^channel$"))
	g.commitAndSync(0)
	g.asOperator(clusters, "a", `status: {conditions: [{type: Available, status: "False", reason: Invalid, observedGeneration: 9,
		lastTransitionTime: "2020-01-01T00:00:00Z", message: "no channel zxhunter2correcthorse at http://me:zxproxypassword@proxy.example.com"}]}`, "status")
	g.expectText(g.scanCommand(true, "status", "a", "-o", "json"), "no channel (hidden) at")
}

func TestNoCredentialIsSentInTheClear(t *testing.T) {
	w := newWorld(t, "a")
	w.Commit("start")
	// Each is refused before any address is looked up.
	const server = "http://git.invalid"
	w.environment = append(w.environment, "GITSYNC_GIT_TOKEN=not-a-real-password", "GITSYNC_FORGE_TOKEN=not-a-real-password")
	w.expectText(w.gitsync(1, "validate", "--repo", server+"/fleet.git"), "--repo starts with http://", "--allow-http")
	w.expectText(w.gitsync(1, "preview", "--forge", "gitea", "--forge-url", server, "--forge-repo", "a/b", "--pr", "1"), "the forge's URL starts")
	w.expectText(w.gitsync(1, "run", "--peer", "dev=http://me:not-a-real-password@dev.invalid"), "--peer dev starts")
	w.environment = append(w.environment, "GITSYNC_NOTIFY_URL="+server+"/hook")
	w.expectText(w.gitsync(1, "run"), "the webhook's URL starts")
}
