package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// interceptor sits between the proxy and the API server. It shows gitsync's writes to the witness, and fails them.
type interceptor struct {
	*realBackend
	server http.RoundTripper
}

func (b *realBackend) intercept(server http.RoundTripper) http.RoundTripper {
	return interceptor{b, server}
}

func (b *realBackend) isRecord(name string) bool { return strings.HasPrefix(name, b.namespace+".") }

const hyperShiftAPI = "/apis/hypershift.openshift.io/v1beta1/"

func (i interceptor) RoundTrip(request *http.Request) (response *http.Response, err error) {
	// gitsync reads the clusters and pools of all namespaces, and must not see those of other histories.
	resource, isHyperShifts := strings.CutPrefix(request.URL.Path, hyperShiftAPI)
	if isHyperShifts && !strings.Contains(resource, "/") {
		request = request.Clone(request.Context())
		request.URL.Path = hyperShiftAPI + "namespaces/" + i.namespace + "/" + resource
	}
	// Nor must it see their operators.
	if strings.Contains(request.URL.Query().Get("labelSelector"), versionReport.name) {
		request = request.Clone(request.Context())
		request.URL.Path = "/api/v1/namespaces/" + i.namespace + "/configmaps"
	}
	asksWhoCalls := strings.HasSuffix(request.URL.Path, "/selfsubjectreviews")
	if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") || asksWhoCalls {
		return i.server.RoundTrip(request)
	}

	var body []byte
	if request.Body != nil {
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	// A write that has begun lands even if gitsync is killed meanwhile, or the mirror could not know its fate.
	request = request.Clone(context.WithoutCancel(request.Context()))
	request.Body = io.NopCloser(bytes.NewReader(body))

	i.mutex.Lock()
	defer i.mutex.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			i.crash, err = fmt.Sprintf("%v\n%s", cause, debug.Stack()), errKilled
			i.kill()
		}
	}()
	return i.serveWrite(request, body)
}

func (i interceptor) serveWrite(request *http.Request, body []byte) (*http.Response, error) {
	sent, isCounted := i.describe(request, body)
	switch {
	case i.witness == nil && (request.Method == http.MethodPatch && sent.record != "" || isHistory(request, body)):
		return i.server.RoundTrip(request) // It is a person's order.
	case i.witness == nil:
		return nil, errKilled // Its process has ended.
	case !isCounted:
		i.witness.output("an event", string(body))
		return i.server.RoundTrip(request)
	}
	defer func() { i.lastWriteAt = time.Now() }()
	switch record := recordNamed(sent.record); {
	case record == inventoryRecord, record == instanceRecord:
		i.witness.passEnded() // These come before the first write of a pass, and after its last.
		fallthrough
	case record != "" && record != keyRecord:
		i.witness.output("a record", string(body))
	}

	fault := i.witness.beforeWrite(sent)
	switch fault {
	case killed:
		i.kill()
		return nil, errKilled
	case refused:
		return refusal(), nil
	}
	response, err := i.server.RoundTrip(request)
	must(err)
	if landed := response.StatusCode < http.StatusMultipleChoices; landed && sent.record == "" {
		i.refresh(sent.object)
		i.witness.afterWrite(sent)
		i.witness.copySources() // A sync waits for the copies.
	}
	if fault == answerLost {
		response.Body.Close()
		return nil, errAnswerLost
	}
	return response, nil
}

// describe says which write a request is. Only those of the fleet's objects and of records are counted.
func (i interceptor) describe(request *http.Request, body []byte) (sent write, isCounted bool) {
	_, place, _ := strings.Cut(request.URL.Path, "/namespaces/"+i.namespace+"/")
	resource, name, _ := strings.Cut(place, "/")
	switch {
	case isHistory(request, body):
		return write{}, false
	case request.Method == http.MethodPost && resource == "secrets":
		name = i.namespace + "." + keyRecord
	case request.Method == http.MethodPost && resource == "configmaps":
		var created tree.Map
		must(json.Unmarshal(body, &created))
		name = tree.String(created, "metadata", "name")
	}
	for _, kind := range []string{hostedCluster, nodePool, secret, configMap} {
		switch {
		case resourceOf(kind).Resource != resource:
		case i.isRecord(name):
			return write{verb: "record", record: name}, true
		case request.Method == http.MethodDelete:
			return write{verb: "delete", object: ref{kind, name}}, true
		case strings.Contains(request.Header.Get("Content-Type"), "apply-patch"):
			return write{verb: "apply", object: ref{kind, name}}, true
		default:
			return write{verb: "patch", object: ref{kind, name}}, true
		}
	}
	return write{}, false
}

func isHistory(request *http.Request, body []byte) bool {
	return strings.Contains(request.URL.Path, ".history.") || bytes.Contains(body, []byte("gitsync.hcp/history-of"))
}

func refusal() *http.Response {
	answer := errRefused.Status()
	answer.APIVersion, answer.Kind = "v1", "Status"
	return &http.Response{
		StatusCode: int(answer.Code), Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(tree.JSON(answer))),
	}
}
