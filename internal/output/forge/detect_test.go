package forge

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDetect(t *testing.T) {
	event := filepath.Join(t.TempDir(), "event.json")
	if err := os.WriteFile(event, []byte(`{"pull_request": {"number": 8}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		env  map[string]string
		want CI
	}{
		"no CI": {env: map[string]string{"CI": "true", "GITHUB_TOKEN": "t"}},
		"GitHub": {
			env: map[string]string{
				"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": "https://github.com", "GITHUB_REPOSITORY": "acme/fleet",
				"GITHUB_REF": "refs/pull/7/merge", "GITHUB_TOKEN": "t", "GITHUB_STEP_SUMMARY": "/summary",
			},
			want: CI{
				Kind: GitHub, URL: "https://github.com", Repository: "acme/fleet", Number: 7,
				Token: "t", SummaryFile: "/summary",
			},
		},
		"GitHub pull_request_target": {
			env:  map[string]string{"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/heads/main", "GITHUB_EVENT_PATH": event},
			want: CI{Kind: GitHub, Number: 8},
		},
		"GitHub push": {
			env:  map[string]string{"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/heads/7"},
			want: CI{Kind: GitHub},
		},
		"Gitea": {
			env: map[string]string{
				"GITEA_ACTIONS": "true", "GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": "https://git.example.com",
				"GITHUB_REPOSITORY": "acme/fleet", "GITHUB_REF": "refs/pull/7/head",
				"GITEA_TOKEN": "t", "GITHUB_TOKEN": "other",
			},
			want: CI{Kind: Gitea, URL: "https://git.example.com", Repository: "acme/fleet", Number: 7, Token: "t"},
		},
		"GitLab, in a fork": {
			env: map[string]string{
				"GITLAB_CI": "true", "CI_SERVER_URL": "https://gitlab.com", "CI_PROJECT_PATH": "me/fleet",
				"CI_MERGE_REQUEST_PROJECT_PATH": "acme/platform/fleet", "CI_MERGE_REQUEST_IID": "7",
				"CI_JOB_TOKEN": "job",
			},
			want: CI{Kind: GitLab, URL: "https://gitlab.com", Repository: "acme/platform/fleet", Number: 7},
		},
		"GitLab, on a branch": {
			env:  map[string]string{"GITLAB_CI": "true", "CI_PROJECT_PATH": "acme/fleet", "GITLAB_TOKEN": "t"},
			want: CI{Kind: GitLab, Repository: "acme/fleet", Token: "t"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, ok := Detect(func(name string) string { return test.env[name] })
			if got != test.want || ok != (test.want != CI{}) {
				t.Errorf("Detect = %+v, %v; want %+v", got, ok, test.want)
			}
		})
	}
}
