package statuspage

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
)

func render(t *testing.T, query string, shown status.Status) string {
	t.Helper()
	shown.Instance = "default"
	response := httptest.NewRecorder()
	Serve(response, httptest.NewRequest(http.MethodGet, "/?"+query, nil), Content{Status: &shown, Namespace: "gitsync"})
	if response.Code != http.StatusOK {
		t.Fatal(response.Body)
	}
	return html.UnescapeString(response.Body.String())
}

func TestEachWaitShowsWhatEndsIt(t *testing.T) {
	pause := &status.Pause{By: "admin", Reason: "incident"}
	page := render(t, "", status.Status{
		Paused: pause,
		Stages: []status.FleetStage{
			{Name: "canary", State: "soaking", Message: "it soaks until noon"},
			{Name: "rest", State: "waiting", Freeze: "frozen for year end", NextWindow: time.Date(2027, 1, 5, 2, 0, 0, 0, time.UTC)},
		},
		Clusters: []status.Cluster{{
			Namespace: "clusters", Name: "a;b", Paused: pause, Upgrade: &status.Upgrade{Step: status.Step{From: "4.20.1", To: "4.20.2"}},
			Waiting: []status.WaitingRollout{
				{ID: "one", For: "approval", Pools: []string{"web"}, Nodes: 5, Rebooted: 2},
				{ID: "two", For: "freeze", Pools: []string{"batch"}},
				{ID: "three", For: "paused", Pools: []string{"gpu"}},
				{ID: "four", For: "slot", Pools: []string{"db"}},
			},
		}},
	})
	for _, want := range []string{
		"gitsync approve one<", "gitsync approve two --now --reason 'your reason'", "gitsync resume 'clusters/a;b'", "gitsync resume --all",
		"reboots 2 nodes and takes 3 more in other clusters", "Upgrading 4.20.1 to 4.20.2",
		"incident", "it soaks until noon", "frozen for year end", "2027-01-05 02:00:00",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(page, "approve four") {
		t.Error("the page offers a command for a slot, which none frees")
	}
}

func TestThePageDoesNotGrowWithTheFleet(t *testing.T) {
	var fleet status.Status
	for i := range 10_000 {
		fleet.Clusters = append(fleet.Clusters, status.Cluster{Namespace: "clusters", Name: fmt.Sprint("c", i), State: status.InSync})
	}
	page := render(t, "q=in+sync&page=100", fleet)
	if !strings.Contains(page, "9901 to 10000 of 10000") || len(page) > 50_000 {
		t.Errorf("the last page has %d bytes: %.3000s", len(page), page)
	}
}
