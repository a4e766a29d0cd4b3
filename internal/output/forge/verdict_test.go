package forge

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAGitLabVerdictGoesIntoTheMergeRequestsPipeline(t *testing.T) {
	other := strings.Repeat("2", 40)
	pipeline := func(project int, ref, commit string) object {
		return object{"id": 55, "project_id": project, "ref": ref, "sha": commit}
	}
	for name, test := range map[string]struct {
		pipeline object
		state    State
		// want is the commit and the pipeline that the status is read from and posted to.
		want string
	}{
		"its own pipeline":                {pipeline(7, "refs/merge-requests/1/head", head), Success, head + " 55"},
		"a pipeline of the merged result": {pipeline(7, "refs/merge-requests/1/merge", other), Success, other + " 55"},
		"no pipeline yet":                 {nil, Success, ""},
		"the pipeline of an earlier push": {pipeline(7, "change", other), Success, ""},
		"a pipeline in a fork":            {pipeline(8, "change", head), Success, ""},
		"a failure needs no pipeline":     {nil, Failure, head + " "},
	} {
		t.Run(name, func(t *testing.T) {
			s := newGitLabStandIn(t)
			s.pulls, s.headPipeline = []PullRequest{{Number: 1, Head: head, Base: "main", Open: true}}, test.pipeline
			var read, posted string
			s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				switch {
				case r.Method == http.MethodPost:
					var body struct {
						Pipeline json.Number `json:"pipeline_id"`
					}
					_ = json.NewDecoder(r.Body).Decode(&body)
					posted = fmt.Sprint(path.Base(r.URL.Path), " ", body.Pipeline)
					reply(w, http.StatusCreated, object{})
				case strings.HasSuffix(r.URL.Path, "/statuses"):
					read = path.Base(path.Dir(r.URL.Path)) + " " + r.FormValue("pipeline_id")
					reply(w, http.StatusOK, []object{})
				default:
					return false
				}
				return true
			}
			client := s.client(t, writerToken)
			open, err := client.OpenPullRequests(t.Context(), "main")
			if err == nil {
				err = client.SetVerdict(t.Context(), open[0], Status{Context: "gitsync", State: test.state})
			}
			if err != nil || read != test.want || posted != test.want {
				t.Errorf("read %q and posted %q, want %q: %v", read, posted, test.want, err)
			}
		})
	}
}

func TestMergeGroups(t *testing.T) {
	const ref = "refs/heads/gh-readonly-queue/main/pr-3-abc"
	s := newGitHubStandIn(t)
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		_, prefix, isListing := strings.Cut(r.URL.Path, "/git/matching-refs/")
		if isListing && strings.HasPrefix(ref, "refs/"+prefix) {
			reply(w, http.StatusOK, []object{{"ref": ref, "object": object{"sha": head}}})
			return true
		}
		return false
	}
	groups, err := s.client(t, writerToken).MergeGroups(t.Context(), "main")
	if want := []PullRequest{{Head: head, HeadRef: ref, Base: "main", Open: true}}; err != nil || !slices.Equal(groups, want) {
		t.Errorf("the groups are %+v: %v", groups, err)
	}

	event := filepath.Join(t.TempDir(), "event.json")
	text := fmt.Sprintf(`{"merge_group": {"head_sha": %q, "head_ref": %q, "base_sha": "abc", "base_ref": "refs/heads/main"}}`, head, ref)
	if err := os.WriteFile(event, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	environment := map[string]string{"GITHUB_ACTIONS": "true", "GITHUB_REF": ref, "GITHUB_EVENT_PATH": event}
	job, _ := Detect(func(name string) string { return environment[name] })
	if job.Number != 0 || job.MergeGroup != (PullRequest{Head: head, HeadRef: ref, Base: "abc"}) {
		t.Errorf("the job is %+v", job)
	}
}
