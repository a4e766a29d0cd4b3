package e2e

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

const clustersShown = `[...document.querySelectorAll("#clusters .name a")].map(a => a.textContent.split("/")[1]).join(" ")`

func TestAFleetChangeIsWatchedInABrowser(t *testing.T) {
	w := newWorld(t, "lab", "prod", "prod-eu", "quiet")
	w.Replace("clusters/lab/cluster.yaml", "\nmetadata:\n", "\nmetadata:\n  labels: {tier: canary}\n")
	w.bringUp(standin.Options{})
	w.operator.Hold("lab-web", true)
	w.profile("rollouts: {stages: [{name: canary, clusters: {matchLabels: {tier: canary}}}, {name: rest, approval: required}]}")
	w.Replace("clusters/lab/web.yaml", "m6i.large", "m6i.xlarge")
	w.Replace("clusters/prod/web.yaml", "m6i.large", "m6i.xlarge")
	w.Write("clusters/prod-eu/pull-secret.yaml", w.pullSecret("prod-eu-pull-secret", "second"))
	w.Commit("change")
	service := w.run()
	page := w.openBrowser(service.url, 1200)
	page.awaitText("1 of 3 nodes")
	page.awaitText("Secret/" + w.name + "/prod-eu-pull-secret")
	page.awaitText("a rollout in " + w.name + "/lab")
	w.expectText(page.text(), "replaces 3 nodes", "m6i.large to m6i.xlarge", "gitsync approve --stage rest --instance "+w.name, "Updated ")
	butForCauses := regexp.MustCompile(`(degraded|progressing) on .*`).ReplaceAllString(page.text(), "")
	if raw := regexp.MustCompile(`is "(True|False)"|\b0 (failed|drifted)`).FindString(butForCauses); raw != "" {
		t.Errorf("the page says %s:\n%s", raw, page.text())
	}
	page.photograph("status.png")

	page.resize(390)
	page.evaluate(`document.querySelectorAll("details").forEach(plan => plan.open = true)`)
	const scrollsSideways = `[...document.querySelectorAll("html, pre")].some(part => part.scrollWidth > part.clientWidth)`
	const namesWrap = `[...document.querySelectorAll("#clusters .name a")].some(name => name.offsetHeight > 30)`
	if page.evaluate(scrollsSideways+"||"+namesWrap) != "false" {
		t.Error("at 390 pixels the page scrolls sideways, or breaks a name")
	}
	page.photograph("status-narrow.png")

	// The command on the page works, and the open tab follows what it sets off.
	command := strings.Fields(page.evaluate(`document.querySelector("#clusters .command").textContent`))
	w.gitsync(0, command[1:]...)
	w.operator.Hold("lab-web", false)
	service.awaitState("prod", status.InSync)
	w.eventually("the tab to show the end", func() bool { return !strings.Contains(page.evaluate("document.title"), "waiting") })
	page.awaitText("approved")
	if page.evaluate(`document.querySelector("details:last-of-type").open`) != "true" {
		t.Error("the update has closed a plan")
	}

	for query, want := range map[string]string{
		"q=Prod": "prod", "q=" + url.QueryEscape("prod-e "): "prod-eu", "q=prod*": "prod prod-eu", "q=quiet-batch": "quiet",
		"stage=canary": "lab", "stage=rest&q=qui": "quiet", "state=failed": "",
	} {
		page.open(service.url + "/?" + query)
		if got := strings.Fields(page.evaluate(clustersShown)); !sameSet(got, strings.Fields(want)) {
			t.Errorf("?%s shows %v, want %s", query, got, want)
		}
	}
	page.open(service.url + "/?q=quiet")
	page.follow("#clusters .name a")
	if text := page.text(); !strings.Contains(text, "quiet-batch on 4.20.2, quiet-web on 4.20.2") || strings.Contains(text, "a rollout") {
		t.Errorf("the view of one cluster says:\n%s", text)
	}

	service.stop()
	page.awaitText("Out of date")
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func TestThePageNamesTheCauseOfAnError(t *testing.T) {
	w := newWorld(t, "calm", "wrong")
	w.Write("bases/web/kustomization.yaml", "resources: [web.yaml]\n")
	w.Write("bases/web/web.yaml", w.Read("clusters/calm/web.yaml"))
	w.Remove("clusters/calm/web.yaml")
	w.Write("clusters/calm/kustomization.yaml",
		"resources: [../../bases/web, cluster.yaml, batch.yaml, kubelet.yaml, pull-secret.yaml, ssh-key.yaml]\n")
	w.addCluster("well")
	w.commitAndSync(0)

	w.Write("bases/web/web.yaml", "spec: [\n")
	const hostile = `"><script>document.title='run'</script><img src=x>`
	w.addToSpec("clusters/wrong/web.yaml", strconv.Quote(hostile)+": 1")
	w.Commit("two mistakes")
	service := w.run()
	page := w.openBrowser(service.url, 1200)
	page.awaitText("<script>")
	page.photograph("status-errors.png")
	w.expectText(page.evaluate("document.title"), "1 general error, 2 failed, 1 in sync")
	w.expectText(page.evaluate(`document.querySelector(".totals").innerText`), "1 general error")
	if got := page.evaluate(clustersShown + `+ " " + document.querySelectorAll("script, img").length`); got != "calm wrong well 1" {
		t.Errorf("the clusters, and the number of scripts and images, are %s", got)
	}
	problems := service.cluster("calm").Problems
	if problems.Errors() != 1 || problems[0].File != "bases/web/web.yaml" || strings.Contains(problems[0].Error(), "Secret") {
		t.Errorf("the cluster's problems are %v", problems)
	}
	if response, err := http.Post(service.url, "text/plain", nil); err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusMethodNotAllowed {
		t.Errorf("a POST to the page gave %v, %v", response, err)
	}
}
