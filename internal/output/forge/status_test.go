package forge

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestStatusIsPostedOnlyOnChange(t *testing.T) {
	forEachStandIn(t, func(t *testing.T, s *standIn) {
		for i := range 150 {
			s.addStatus(storedStatus{name: fmt.Sprint("other-", i), state: "success"})
		}
		for _, step := range []struct {
			status Status
			// posted is the state that each forge is sent, if any.
			posted map[Kind]string
		}{
			{Status{State: Pending, Description: "applied"}, map[Kind]string{GitHub: "pending", GitLab: "pending"}},
			{Status{State: Pending, Description: "waiting"}, map[Kind]string{GitHub: "pending"}},
			{Status{State: Running, Description: "waiting"}, map[Kind]string{GitLab: "running"}},
			{Status{State: Running, Description: "rolling"}, map[Kind]string{GitHub: "pending"}},
			{Status{State: Pending, Description: "waiting"}, map[Kind]string{GitHub: "pending"}},
			{Status{State: Failure, Description: "stuck"}, map[Kind]string{GitHub: "failure", GitLab: "failed"}},
			{Status{State: Success}, map[Kind]string{GitHub: "success", GitLab: "success"}},
			{Status{State: Success, URL: "https://example.com"}, map[Kind]string{GitHub: "success", GitLab: "success"}},
		} {
			step.status.Context = "gitsync/prod"
			// The second client has no memory of the first, as after a restart.
			mustSetStatus(t, s.client(t, writerToken), head, step.status)
			mustSetStatus(t, s.client(t, writerToken), head, step.status)
			if step.posted[s.kind] == "" {
				s.wantWrites(t)
				continue
			}
			s.wantWrites(t, http.MethodPost)
			want := storedStatus{s.lastID, "gitsync/prod", step.posted[s.kind], step.status.Description, step.status.URL}
			if got := s.statuses[len(s.statuses)-1]; got != want {
				t.Errorf("posted %+v, want %+v", got, want)
			}
		}
	})
}

func TestStatusIsCutToFit(t *testing.T) {
	forEachStandIn(t, func(t *testing.T, s *standIn) {
		status := Status{
			Context:     strings.Repeat("c", 300),
			State:       Success,
			Description: "🚀 done:\n" + strings.Repeat("é", 300),
			URL:         "https://example.com/" + strings.Repeat("u", 3000),
		}
		mustSetStatus(t, s.client(t, writerToken), head, status)
		mustSetStatus(t, s.client(t, writerToken), head, status)
		s.wantWrites(t, http.MethodPost)
		got := s.statuses[0]
		if utf8.RuneCountInString(got.description) != map[Kind]int{GitHub: 140, GitLab: 255}[s.kind] ||
			!strings.HasPrefix(got.description, "done: é") || !strings.HasSuffix(got.description, "é…") || got.url != "" {
			t.Errorf("posted %+v", got)
		}
	})
}

func TestStatusIsCheckedBeforeItIsSent(t *testing.T) {
	s := newGitHubStandIn(t)
	client := s.client(t, writerToken)
	wantError(t, client.SetStatus(t.Context(), "main", Status{Context: "gitsync", State: Success}), "full ID")
	wantError(t, client.SetStatus(t.Context(), head, Status{State: Success}), "needs a context")
	wantError(t, client.SetStatus(t.Context(), head, Status{Context: "gitsync"}), "unknown state")
	s.wantWrites(t)
}

func TestGitLabStatusMeetsAnotherWriter(t *testing.T) {
	pending := Status{Context: "gitsync", State: Pending}
	onFirstPost := func(t *testing.T, intercept func(*standIn, http.ResponseWriter) bool) *standIn {
		s := newGitLabStandIn(t)
		s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			return r.Method == http.MethodPost && len(s.writes) == 1 && intercept(s, w)
		}
		return s
	}

	t.Run("a conflict is retried", func(t *testing.T) {
		s := onFirstPost(t, func(_ *standIn, w http.ResponseWriter) bool {
			refuse(w, http.StatusConflict, "Another update to this commit status is in progress")
			return true
		})
		mustSetStatus(t, s.client(t, writerToken), head, pending)
		if len(s.statuses) != 1 || s.statuses[0].state != "pending" {
			t.Errorf("statuses = %+v", s.statuses)
		}
	})
	t.Run("a state that was just reached is success", func(t *testing.T) {
		s := onFirstPost(t, func(s *standIn, _ http.ResponseWriter) bool {
			s.addStatus(storedStatus{name: "gitsync", state: "pending"})
			return false
		})
		mustSetStatus(t, s.client(t, writerToken), head, pending)
		s.wantWrites(t, http.MethodPost)
	})
	t.Run("any other 400 is an error", func(t *testing.T) {
		s := onFirstPost(t, func(_ *standIn, w http.ResponseWriter) bool {
			refuse(w, http.StatusBadRequest, object{"target_url": []string{"is blocked"}})
			return true
		})
		wantError(t, s.client(t, writerToken).SetStatus(t.Context(), head, pending), "target_url", "is blocked")
	})
}
