package forge

import (
	"cmp"
	"encoding/json"
	"os"
	"strconv"
	"strings"
)

// CI is what a CI job's environment says about the pull request it runs for.
type CI struct {
	Kind Kind
	// URL is the server's web address. Repository is the one to merge into, also for a fork.
	URL, Repository string
	// Number is 0 if the job does not run for a pull request.
	Number int
	// MergeGroup is set if it runs for GitHub's merge queue. Its Base is a commit.
	MergeGroup PullRequest
	// Token is empty unless the workflow passes one on.
	Token string
	// SummaryFile takes Markdown for the job's page. GitLab has none.
	SummaryFile string
}

// Detect recognises a job of GitHub Actions, GitLab CI or Gitea Actions.
func Detect(getenv func(string) string) (CI, bool) {
	switch {
	// Gitea poses as GitHub too, so it comes first.
	case getenv("GITEA_ACTIONS") == "true":
		return actionsJob(Gitea, cmp.Or(getenv("GITEA_TOKEN"), getenv("GITHUB_TOKEN")), getenv), true
	case getenv("GITHUB_ACTIONS") == "true":
		return actionsJob(GitHub, getenv("GITHUB_TOKEN"), getenv), true
	case getenv("GITLAB_CI") == "true":
		return CI{
			Kind:       GitLab,
			URL:        getenv("CI_SERVER_URL"),
			Repository: cmp.Or(getenv("CI_MERGE_REQUEST_PROJECT_PATH"), getenv("CI_PROJECT_PATH")),
			Number:     numberOrZero(getenv("CI_MERGE_REQUEST_IID")),
			// Not CI_JOB_TOKEN, which may write neither notes nor statuses.
			Token: getenv("GITLAB_TOKEN"),
		}, true
	default:
		return CI{}, false
	}
}

func actionsJob(kind Kind, token string, getenv func(string) string) CI {
	event := readEvent(getenv("GITHUB_EVENT_PATH"))
	group := event.MergeGroup
	return CI{
		Kind:        kind,
		URL:         getenv("GITHUB_SERVER_URL"),
		Repository:  getenv("GITHUB_REPOSITORY"),
		Number:      cmp.Or(numberInRef(getenv("GITHUB_REF")), event.PullRequest.Number),
		MergeGroup:  PullRequest{Head: group.Head, HeadRef: group.HeadRef, Base: group.Base},
		Token:       token,
		SummaryFile: getenv("GITHUB_STEP_SUMMARY"),
	}
}

// numberInRef reads refs/pull/N/merge and refs/pull/N/head.
func numberInRef(ref string) int {
	rest, ok := strings.CutPrefix(ref, "refs/pull/")
	if !ok {
		return 0
	}
	number, _, _ := strings.Cut(rest, "/")
	return numberOrZero(number)
}

// actionsEvent is what the job's ref does not tell: for pull_request_target and merge_group, that is a branch.
type actionsEvent struct {
	PullRequest struct{ Number int } `json:"pull_request"`
	MergeGroup  struct {
		Head    string `json:"head_sha"`
		HeadRef string `json:"head_ref"`
		Base    string `json:"base_sha"`
	} `json:"merge_group"`
}

func readEvent(file string) (event actionsEvent) {
	data, err := os.ReadFile(file)
	if err != nil || json.Unmarshal(data, &event) != nil {
		return actionsEvent{}
	}
	return event
}

func numberOrZero(text string) int {
	number, err := strconv.Atoi(text)
	if err != nil {
		return 0
	}
	return max(number, 0)
}
