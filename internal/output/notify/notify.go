// Package notify tells a chat webhook of the events that people act on.
//
// Taking in an event never blocks. Events that come close together make one message for each kind, so a commit for
// the whole fleet is one message. The webhook's URL is a secret, and is in no log or error. Text from the repository
// or the cluster stays text: it mentions nobody and links nothing.
package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
)

// Notifier sends the messages of one instance.
type Notifier struct {
	instance string
	// url is asked for each message, so that a mounted Secret can be rotated.
	url    func(context.Context) (string, error)
	log    *slog.Logger
	client *retryablehttp.Client
	// A batch is sent once no event has come for quiet, and at the latest after patience.
	quiet, patience time.Duration

	arrived chan struct{}
	mutex   sync.Mutex
	batch   batch
}

// New returns a Notifier, which sends nothing until Run is called.
func New(instance string, url func(context.Context) (string, error), log *slog.Logger) *Notifier {
	client := retryablehttp.NewClient()
	client.RetryMax, client.RetryWaitMax, client.HTTPClient.Timeout = 15, time.Minute, 10*time.Second
	// The library's own log lines and errors quote the URL.
	client.Logger, client.ErrorHandler = nil, retryablehttp.PassthroughErrorHandler
	return &Notifier{
		instance: instance, url: url, log: log, client: client,
		quiet: 3 * time.Second, patience: time.Minute, arrived: make(chan struct{}, 1),
	}
}

// Notice is an event.Sink.
func (n *Notifier) Notice(_ context.Context, outcome event.Event) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if !n.batch.add(outcome) {
		return
	}
	select {
	case n.arrived <- struct{}{}:
	default:
	}
}

// Run sends messages until the context ends.
func (n *Notifier) Run(ctx context.Context) {
	for n.awaitBatch(ctx) {
		n.mutex.Lock()
		messages := n.batch.messages(n.instance)
		n.batch = nil
		n.mutex.Unlock()
		for _, message := range messages {
			if err := n.send(ctx, message); err != nil && ctx.Err() == nil {
				n.log.Error("a notification could not be sent, and is dropped", "error", err, "text", message)
			}
		}
	}
}

// awaitBatch returns true once events have come and stopped coming, and false when the context ends.
func (n *Notifier) awaitBatch(ctx context.Context) bool {
	var quiet, overdue <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return false
		case <-quiet:
			return true
		case <-overdue:
			return true
		case <-n.arrived:
			if quiet = time.After(n.quiet); overdue == nil {
				overdue = time.After(n.patience)
			}
		}
	}
}

// CheckURL returns an error, which does not quote it, unless the text is a URL that a message can be sent to.
func CheckURL(text string) error {
	if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return errors.New("the file named by --notify-url-file must hold one URL that starts with https:// or http://")
	}
	return nil
}

func (n *Notifier) send(ctx context.Context, message string) error {
	address, err := n.url(ctx)
	if err = cmp.Or(err, CheckURL(address)); err != nil {
		return err
	}
	// A lone "text" is what the incoming webhooks of both Slack and Mattermost take.
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, address, []byte(tree.JSON(tree.Map{"text": message})))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := n.client.Do(request)
	if response != nil {
		defer response.Body.Close()
	}
	if failure, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return failure.Err
	} else if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered with status %d; check the URL in --notify-url-file", response.StatusCode)
	}
	return nil
}
