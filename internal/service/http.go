package service

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gitsync-hcp/gitsync/internal/forge"
	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/internal/status"
)

const (
	clustersPerPage  = 100
	credentialsShown = 20
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"short": func(commit string) string { return fmt.Sprintf("%.12s", commit) },
	"time":  func(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05 UTC") },
	"class": func(state any) string { return strings.ReplaceAll(fmt.Sprint(state), " ", "-") },
	"count": report.Count,
	"rules": report.Rules,
	"join":  strings.Join,
	"sum":   func(a, b, c int) int { return a + b + c },
}).Parse(pageSource))

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := s.whyNotReady(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.page()) // Only the client can fail.
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, request *http.Request) { servePage(w, request, s.page()) })
	if len(s.WebhookSecret) > 0 {
		mux.Handle("POST /webhook", forge.Webhook(s.WebhookSecret, func() {
			s.pollNow.raise()
			s.previewNow.raise()
		}))
	}
	return mux
}

func servePage(w http.ResponseWriter, request *http.Request, p page) {
	view := struct {
		page
		States               []status.State
		Shown                []status.Cluster
		ShownCredentials     []status.Credential
		Query                string
		Matches, First, Last int
		Previous, Next       int
	}{page: p, States: status.States, Query: request.FormValue("q")}
	view.ShownCredentials = p.Credentials[:min(len(p.Credentials), credentialsShown)]
	matches := slices.DeleteFunc(slices.Clone(p.Clusters), func(cluster status.Cluster) bool {
		return string(cluster.State) != view.Query && !strings.Contains(cluster.Namespace+"/"+cluster.Name, view.Query)
	})
	number, _ := strconv.Atoi(request.FormValue("page"))
	number = max(1, min(number, (len(matches)+clustersPerPage-1)/clustersPerPage))
	first, last := (number-1)*clustersPerPage, min(number*clustersPerPage, len(matches))
	view.Shown, view.Matches = matches[first:last], len(matches)
	view.First, view.Last, view.Previous = first+1, last, number-1
	if last < len(matches) {
		view.Next = number + 1
	}

	var html bytes.Buffer
	if err := pageTemplate.Execute(&html, view); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy",
		"default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
	_, _ = html.WriteTo(w) // Only the client can fail.
}
