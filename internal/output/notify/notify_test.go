package notify

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func about(kind, name string) event.About {
	return event.About{Object: fleet.NewID(kind, "clusters", name)}
}

// start runs a Notifier whose webhook is the given handler, under a secret path.
func start(t *testing.T, log io.Writer, webhook http.HandlerFunc) *Notifier {
	server := httptest.NewServer(webhook)
	t.Cleanup(server.Close)
	n := New("prod", func(context.Context) (string, error) { return server.URL + "/the-secret", nil },
		slog.New(slog.NewTextHandler(log, nil)))
	n.quiet, n.client.RetryMax, n.client.RetryWaitMin = 200*time.Millisecond, 2, time.Millisecond
	go n.Run(t.Context())
	return n
}

func TestAFleetWideEventIsOneMessageThatIsRetried(t *testing.T) {
	texts := make(chan string, 10)
	var requests atomic.Int32
	n := start(t, io.Discard, func(w http.ResponseWriter, request *http.Request) {
		var message struct{ Text string }
		if requests.Add(1) == 1 || json.NewDecoder(request.Body).Decode(&message) != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		texts <- message.Text
	})
	for i := range 200 {
		n.Notice(t.Context(), event.RolloutWaiting{About: about("HostedCluster", fmt.Sprint(i)), For: "approval", Commit: "abc"})
		n.Notice(t.Context(), event.RolloutWaiting{About: about("HostedCluster", fmt.Sprint(i)), For: "slot"})
	}
	n.Notice(t.Context(), event.DriftCorrected{About: about("NodePool", "web")})
	for _, want := range []string{"approval is awaited for 200 clusters, for commit abc", "drift was corrected in 1 object"} {
		if text := <-texts; !strings.Contains(text, want) || strings.Count(text, "\n") > 8 {
			t.Errorf("got %q, want a short message with %q", text, want)
		}
	}
}

func TestRepositoryTextMentionsNobody(t *testing.T) {
	var b batch
	b.add(event.RolloutStuck{About: about("NodePool", "web"), Why: "` <!channel> @all\n[x](https://user:hunter2@example.com)"})
	text := b.messages("prod")[0]
	for _, active := range []string{"<!", "@all", "://", "hunter2", "\n["} {
		if strings.Contains(text, active) {
			t.Errorf("%q is in %q", active, text)
		}
	}
	if strings.Count(text, "`")%2 != 0 {
		t.Errorf("the text breaks out of its code span: %q", text)
	}
}

func TestAYesThatWasWithdrawnIsNotSent(t *testing.T) {
	var b batch
	b.add(event.Revocable{About: about("Secret", "kept")})
	b.add(event.Revocable{About: about("Secret", "withdrawn")})
	b.add(event.NotRevocable{About: about("Secret", "withdrawn")})
	if got := b.messages("prod"); len(got) != 1 || !strings.Contains(got[0], "kept") || strings.Contains(got[0], "withdrawn") {
		t.Errorf("the messages are %q", got)
	}
}

func TestAFailureIsLoggedWithoutTheURL(t *testing.T) {
	logged, log := io.Pipe()
	n := start(t, log, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	n.Notice(t.Context(), event.StageFinished{Stage: "canary"})
	if line, _ := bufio.NewReader(logged).ReadString('\n'); !strings.Contains(line, "dropped") || strings.Contains(line, "the-secret") {
		t.Errorf("the log has %q", line)
	}
}
