package live

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// defaultSilence is how long a watch may bring nothing before it is replaced.
// A server that has any writes at all sends a bookmark every minute.
const defaultSilence = 3 * time.Minute

// errListAgain makes the reflector list, where it would otherwise resume the watch.
var errListAgain = errors.New("the watch broke off")

// ending is how a watch came to its end.
type ending int

const (
	// onTime: the server ended it when it was asked to, so the next one can go on from there.
	onTime ending = iota
	// silent: nothing came for too long. That is an idle resource or a dead connection.
	silent
	// broken: it failed or was cut. The server may be another now, with another history.
	broken
)

// source makes a feed's requests for the reflector.
//
// A server whose etcd was restored accepts a watch from a version that it has not reached, and then says nothing.
// So a watch that broke is never resumed, and each list is compared with the newest version that was seen before it.
type source struct {
	*feed
	cluster *Cluster
}

func (s source) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// The pager asks with no limit when it wants all in one reply, and then ignores any token to continue with.
	page, err := s.page(ctx, options.Limit, options.Continue)
	if err != nil {
		// The pager recovers from an expired token by itself.
		tokenExpired := options.Continue != "" && apierrors.IsResourceExpired(err)
		if !tokenExpired {
			s.fail(err)
			s.ready(err)
		}
		return nil, err
	}
	for i := range page.Items {
		compact(&page.Items[i])
	}
	s.noteEnding(onTime)
	return page, nil
}

func (s source) page(ctx context.Context, limit int64, token string) (*unstructured.UnstructuredList, error) {
	seen := s.newest.Load()
	// No resource version: a list from a lagging cache could undo writes that are already known.
	options := metav1.ListOptions{LabelSelector: s.listSelector, Limit: limit, Continue: token}
	page, err := s.cluster.Dynamic.Resource(s.resource).Namespace(s.namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	version := parseVersion(page.GetResourceVersion())
	if token == "" && version < seen {
		s.cluster.stop(ErrRestored)
		return nil, ErrRestored
	}
	s.noteVersion(version)
	return page, nil
}

func (s source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	switch s.lastEnding() {
	case broken:
		return nil, errListAgain
	case silent:
		if _, err := s.page(ctx, 1, ""); err != nil {
			s.fail(err)
			return nil, errListAgain
		}
	}
	options.LabelSelector = s.watchSelector
	dueAt := time.Now().Add(time.Duration(*options.TimeoutSeconds) * time.Second)

	ctx, cancel := context.WithCancelCause(ctx)
	unanswered := time.AfterFunc(requestTimeout, func() {
		cancel(fmt.Errorf("no answer within %s: %w", requestTimeout, context.DeadlineExceeded))
	})
	upstream, err := s.cluster.watcher.Resource(s.resource).Namespace(s.namespace).Watch(ctx, options)
	unanswered.Stop()
	if err != nil {
		cancel(nil)
		s.fail(err)
		return nil, errListAgain
	}
	s.succeed()

	events := make(chan watch.Event)
	downstream := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer cancel(nil)
		defer upstream.Stop()
		s.relay(upstream, events, downstream.StopChan(), dueAt)
	}()
	return downstream, nil
}

// relay passes events on until the watch ends, and notes how it did.
// The reflector lists again after stopping a watch itself, so that needs no note.
func (s source) relay(from watch.Interface, to chan<- watch.Event, stopped <-chan struct{}, dueAt time.Time) {
	// The jitter keeps the feeds of an idle cluster from all asking at once.
	patience := wait.Jitter(s.cluster.silence, 0.5)
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for {
		select {
		case <-stopped:
			return
		case <-silence.C:
			s.noteEnding(silent)
			return
		case event, open := <-from.ResultChan():
			if !open {
				s.noteEnding(endingAt(dueAt))
				return
			}
			if object, err := meta.Accessor(event.Object); err == nil {
				s.noteVersion(parseVersion(object.GetResourceVersion()))
			}
			select {
			case to <- event:
				silence.Reset(patience)
			case <-stopped:
				return
			}
		}
	}
}

// endingAt judges a watch that has just closed, and that the server was to end at dueAt.
func endingAt(dueAt time.Time) ending {
	if time.Since(dueAt).Abs() < 5*time.Second {
		return onTime
	}
	return broken
}
