package agent

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

const (
	requestTimeout = 30 * time.Second
	minWatchDelay  = 250 * time.Millisecond
	maxWatchDelay  = 30 * time.Second
)

// errUnreachable marks a failed request, which must not count as a failure of the revision.
var errUnreachable = errors.New("the API server did not answer")

// Cluster is one node's view of the hosted cluster. It uses the dynamic client, because the typed
// ones link every Kubernetes API into a binary that runs on every node.
type Cluster struct {
	node            string
	leases, secrets dynamic.ResourceInterface
	log             *slog.Logger
	// revisions caches payloads by name. Their Secrets are immutable.
	revisions map[string]protocol.Payload
}

// lease is what the node's Lease says.
type lease struct {
	assignment protocol.Assignment
	report     string
}

// NewCluster makes no request.
func NewCluster(config *rest.Config, node string, log *slog.Logger) (*Cluster, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	leases := schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	secrets := schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	return &Cluster{
		node:      node,
		leases:    client.Resource(leases).Namespace(protocol.Namespace),
		secrets:   client.Resource(secrets).Namespace(protocol.Namespace),
		log:       log,
		revisions: map[string]protocol.Payload{},
	}, nil
}

// watchLease delivers the newest state of the node's Lease, or nil when it is gone.
func (c *Cluster) watchLease(ctx context.Context) <-chan *lease {
	updates := make(chan *lease, 1)
	deliver := func(l *lease) {
		select {
		case <-updates: // An assignment that was not picked up in time must not be acted on.
		default:
		}
		updates <- l
	}
	go func() {
		for delay := minWatchDelay; ctx.Err() == nil; delay = min(2*delay, maxWatchDelay) {
			started := time.Now()
			if err := c.watchOnce(ctx, deliver); err != nil && ctx.Err() == nil {
				c.log.Warn("Cannot watch the node's Lease", "error", err)
			}
			if time.Since(started) > maxWatchDelay {
				delay = minWatchDelay
			}
			select {
			case <-ctx.Done():
			case <-time.After(wait.Jitter(delay, 1)):
			}
		}
	}()
	return updates
}

// watchOnce names no resource version, so it starts with the Lease as it is now.
func (c *Cluster) watchOnce(ctx context.Context, deliver func(*lease)) error {
	ownLease := fields.OneTermEqualSelector("metadata.name", c.node)
	w, err := c.leases.Watch(ctx, metav1.ListOptions{FieldSelector: ownLease.String()})
	if err != nil {
		return err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		switch event.Type {
		case watch.Error:
			return apierrors.FromObject(event.Object)
		case watch.Deleted:
			deliver(nil)
		case watch.Added, watch.Modified:
			annotations := event.Object.(*unstructured.Unstructured).GetAnnotations()
			l := &lease{report: annotations[protocol.ReportAnnotation]}
			if err := json.Unmarshal([]byte(annotations[protocol.AssignmentAnnotation]), &l.assignment); err != nil {
				c.log.Warn("The node's Lease has no valid assignment", "error", err)
				l = nil
			}
			deliver(l)
		}
	}
	return nil
}

func (c *Cluster) revision(ctx context.Context, name string) (protocol.Payload, error) {
	if payload, ok := c.revisions[name]; ok {
		return payload, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secret, err := c.secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return protocol.Payload{}, err
	}
	if err != nil {
		return protocol.Payload{}, fmt.Errorf("reading Secret %s: %w: %w", name, errUnreachable, err)
	}
	// A missing key gives an empty payload, which Decode refuses.
	encoded, _, _ := unstructured.NestedString(secret.Object, "data", protocol.PayloadKey)
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return protocol.Payload{}, err
	}
	payload, err := protocol.Decode(data)
	if err != nil {
		return protocol.Payload{}, err
	}
	c.revisions[name] = payload
	return payload, nil
}

func (c *Cluster) forgetRevisionsExcept(names ...string) {
	maps.DeleteFunc(c.revisions, func(name string, _ protocol.Payload) bool { return !slices.Contains(names, name) })
}

func (c *Cluster) writeReport(ctx context.Context, report string) error {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"annotations": map[string]string{protocol.ReportAnnotation: report}},
		"spec":     map[string]any{"renewTime": metav1.NowMicro()},
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.PatchOptions{FieldManager: protocol.Name}
	if _, err := c.leases.Patch(ctx, c.node, types.MergePatchType, patch, options); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
