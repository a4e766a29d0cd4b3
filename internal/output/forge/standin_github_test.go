package forge

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func newGitHubStandIn(t *testing.T) *standIn {
	s := &standIn{kind: GitHub, repository: "acme/fleet"}
	const repo = "/api/v3/repos/acme/fleet"
	renderPull := func(p PullRequest) object {
		state := map[bool]string{true: "open", false: "closed"}[p.Open]
		return object{
			"number": p.Number, "state": state,
			"head": object{"sha": p.Head, "ref": "change"}, "base": object{"ref": p.Base},
		}
	}
	renderComment := func(c comment) object { return object{"id": c.id, "body": c.body, "user": object{"id": c.author}} }
	renderStatus := func(s storedStatus) object {
		return object{"id": s.id, "context": s.name, "state": s.state, "description": s.description, "target_url": s.url}
	}
	invalid := func(w http.ResponseWriter, message string) {
		reply(w, http.StatusUnprocessableEntity,
			object{"message": "Validation Failed", "errors": []object{{"message": message}}})
	}
	readBody := func(w http.ResponseWriter, r *http.Request) (string, bool) {
		body := fieldsOf(r)["body"]
		if utf8.RuneCountInString(body) > 65536 {
			invalid(w, "body is too long (maximum is 65536 characters)")
			return "", false
		}
		return body, true
	}

	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/v3/user", func(w http.ResponseWriter, r *http.Request) {
		if userOf(r) == bot {
			refuse(w, http.StatusForbidden, "Resource not accessible by integration")
			return
		}
		reply(w, http.StatusOK, object{"id": userOf(r)})
	})
	routes.HandleFunc("POST /api/graphql", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, object{"data": object{"viewer": object{"databaseId": userOf(r)}}})
	})
	routes.HandleFunc("GET "+repo+"/pulls/{number}", s.servePull(renderPull))
	routes.HandleFunc("GET "+repo+"/pulls", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, pageOf(s, w, r, s.openPulls(r.FormValue("base")), renderPull))
	})
	routes.HandleFunc("GET "+repo+"/issues/1/comments", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, pageOf(s, w, r, s.comments, renderComment))
	})
	routes.HandleFunc("POST "+repo+"/issues/1/comments", func(w http.ResponseWriter, r *http.Request) {
		if body, ok := readBody(w, r); ok {
			reply(w, http.StatusCreated, renderComment(s.addComment(userOf(r), body)))
		}
	})
	routes.HandleFunc("PATCH "+repo+"/issues/comments/{id}", s.withComment(func(w http.ResponseWriter, r *http.Request, i int) {
		if body, ok := readBody(w, r); ok {
			s.comments[i].body = body
			reply(w, http.StatusOK, renderComment(s.comments[i]))
		}
	}))
	routes.HandleFunc("DELETE "+repo+"/issues/comments/{id}", s.withComment(s.deleteComment))
	routes.HandleFunc("GET "+repo+"/commits/"+head+"/status", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, object{"statuses": pageOf(s, w, r, s.newestStatuses(), renderStatus)})
	})
	routes.HandleFunc("POST "+repo+"/statuses/"+head, func(w http.ResponseWriter, r *http.Request) {
		fields := fieldsOf(r)
		status := storedStatus{
			name: fields["context"], state: fields["state"],
			description: fields["description"], url: fields["target_url"],
		}
		switch {
		case !slices.Contains([]string{"error", "failure", "pending", "success"}, status.state):
			invalid(w, "state is not included in the list")
		case utf8.RuneCountInString(status.name) > 255:
			invalid(w, "context is too long (maximum is 255 characters)")
		case utf8.RuneCountInString(status.description) > 140:
			invalid(w, "description is too long (maximum is 140 characters)")
		case strings.ContainsFunc(status.description, func(r rune) bool { return r > 0xFFFF }):
			invalid(w, "description doesn't accept 4-byte Unicode")
		default:
			s.addStatus(status)
			reply(w, http.StatusCreated, renderStatus(status))
		}
	})
	s.start(t, routes)
	return s
}
