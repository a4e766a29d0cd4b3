package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
)

// maxPending bounds the entries that wait in memory while the history cannot be written.
const maxPending = 1000

// Log is the history of one instance. It is safe for concurrent use.
type Log struct {
	client kubernetes.Interface
	now    func() time.Time

	mutex   sync.Mutex
	pages   pages
	pending []Entry
	caller  string
}

// Open returns the history of an instance. It makes no request.
func Open(client kubernetes.Interface, instance, namespace string, now func() time.Time) *Log {
	return &Log{client: client, now: now, pages: pages{client: client.CoreV1().ConfigMaps(namespace), instance: instance}}
}

// Caller returns the name by which the API server knows this process's user.
func (l *Log) Caller(ctx context.Context) string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.askWhoCalls(ctx)
}

func (l *Log) askWhoCalls(ctx context.Context) string {
	if l.caller == "" {
		reviews := l.client.AuthenticationV1().SelfSubjectReviews()
		review, err := reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err != nil {
			return "an unknown user" // Servers before Kubernetes 1.28 cannot say.
		}
		l.caller = review.Status.UserInfo.Username
	}
	return l.caller
}

// Notice is an event.Sink. It notes the events that belong in the history, for the next Flush.
func (l *Log) Notice(_ context.Context, outcome event.Event) {
	if entry, deserved := entryFor(outcome); deserved {
		l.Note(entry)
	}
}

// Note keeps an entry for the next Flush. Entries that say the same of different clusters become one.
func (l *Log) Note(entry Entry) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	entry.Time = l.now().UTC()
	entry.What, entry.Reason = fmt.Sprintf("%.*s", maxText, entry.What), fmt.Sprintf("%.*s", maxText, entry.Reason)
	slices.Sort(entry.Clusters)
	for i := range l.pending {
		if l.pending[i].takeIn(entry) {
			return
		}
	}
	l.pending = append(l.pending[max(0, len(l.pending)+1-maxPending):], entry)
}

// Flush writes what has been noted, and keeps it for the next time if that fails. author is that of the given commit.
func (l *Log) Flush(ctx context.Context, commit, author string) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.pending) == 0 {
		return nil
	}
	caller := l.askWhoCalls(ctx)
	for i := range l.pending {
		entry := &l.pending[i]
		entry.By = caller
		if entry.Commit == commit && author != "" {
			entry.Author = fmt.Sprintf("%.*s", maxText, author)
		}
	}
	for len(l.pending) > 0 {
		written, err := l.pages.write(ctx, l.pending)
		if err != nil {
			return err
		}
		l.pending = l.pending[written:]
	}
	return nil
}

// Read returns all entries, the oldest first.
func (l *Log) Read(ctx context.Context) ([]Entry, error) {
	entries, err := l.pages.read(ctx)
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	// Who approves a commit, or sees its rollout end, may not have it at hand.
	authors := map[string]string{}
	for i, entry := range entries {
		authors[entry.Commit] = cmp.Or(entry.Author, authors[entry.Commit])
		entries[i].Author = authors[entry.Commit]
	}
	return entries, err
}
