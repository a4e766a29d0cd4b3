package staging

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

const (
	// RetryAnnotation on a pool's ConfigMap has its payload staged afresh, as a new revision.
	RetryAnnotation = "gitsync.hcp/retry"

	recordPrefix = "pool-"
	recordKey    = "record"
	revisionType = "gitsync.hcp/revision"
)

// store is the staging state in a hosted cluster, read once per step and kept up with its writes.
type store struct {
	guest     kubernetes.Interface
	records   map[string]*corev1.ConfigMap     // by pool
	revisions map[string][]byte                // encoded payloads by name
	leases    map[string]*coordinationv1.Lease // by Node
	// inUse has the revisions that this step's records and assignments name.
	inUse sets.Set[string]
}

func load(ctx context.Context, guest kubernetes.Interface) (*store, error) {
	s := &store{
		guest:     guest,
		records:   map[string]*corev1.ConfigMap{},
		revisions: map[string][]byte{},
		leases:    map[string]*coordinationv1.Lease{},
		inUse:     sets.New[string](),
	}
	configMaps, err := guest.CoreV1().ConfigMaps(protocol.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, configMap := range configMaps.Items {
		if pool, ok := strings.CutPrefix(configMap.Name, recordPrefix); ok {
			s.records[pool] = &configMap
		}
	}
	onlyRevisions := metav1.ListOptions{FieldSelector: "type=" + revisionType}
	secrets, err := guest.CoreV1().Secrets(protocol.Namespace).List(ctx, onlyRevisions)
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets.Items {
		s.revisions[secret.Name] = secret.Data[protocol.PayloadKey]
	}
	leases, err := guest.CoordinationV1().Leases(protocol.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		s.leases[lease.Name] = &lease
	}
	return s, nil
}

// record returns a pool's record, empty for a new pool, and whether an operator asks for a retry.
func (s *store) record(pool string) (rec record, retry bool, err error) {
	configMap, ok := s.records[pool]
	if !ok {
		return record{}, false, nil
	}
	data := []byte(configMap.Data[recordKey])
	if err = protocol.CheckFormat(data, recordFormat); err == nil {
		err = json.Unmarshal(data, &rec)
	}
	if err != nil {
		return record{}, false, fmt.Errorf("the record in ConfigMap %s/%s cannot be used "+
			"(delete it to stage the pool afresh): %w", protocol.Namespace, configMap.Name, err)
	}
	return rec, metav1.HasAnnotation(configMap.ObjectMeta, RetryAnnotation), nil
}

// saveRecord also consumes a request to retry. It fails if the ConfigMap changed since it was read.
func (s *store) saveRecord(ctx context.Context, pool string, rec record) error {
	s.inUse.Insert(rec.Stable, rec.Candidate)
	rec.FormatVersion = recordFormat
	encoded, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	data := map[string]string{recordKey: string(encoded)}
	client := s.guest.CoreV1().ConfigMaps(protocol.Namespace)
	live, exists := s.records[pool]
	switch {
	case !exists:
		configMap := &corev1.ConfigMap{ObjectMeta: namespaced(recordPrefix + pool), Data: data}
		_, err = client.Create(ctx, configMap, createOptions)
	case live.Data[recordKey] != data[recordKey] || metav1.HasAnnotation(live.ObjectMeta, RetryAnnotation):
		live.Data = data
		delete(live.Annotations, RetryAnnotation)
		_, err = client.Update(ctx, live, updateOptions)
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s: %w", recordPrefix+pool, err)
	}
	return nil
}

// midChange reports whether any of the pools has a candidate on some of its nodes.
func (s *store) midChange(pools []Pool) bool {
	return slices.ContainsFunc(pools, func(pool Pool) bool {
		rec, _, err := s.record(pool.Name)
		return err == nil && rec.midChange()
	})
}

func (s *store) revisionIs(name string, encoded []byte) bool {
	return bytes.Equal(s.revisions[name], encoded)
}

// createRevision stores a payload under a random name. A name made from the content would let
// whoever reads a Lease test guesses at the pull secret, and a counter would start over with a
// new installation while nodes remember which revisions failed.
func (s *store) createRevision(ctx context.Context, pool string, encoded []byte) (string, error) {
	secret := &corev1.Secret{
		ObjectMeta: namespaced(pool + "-" + rand.String(10)),
		Type:       revisionType,
		Immutable:  new(true),
		Data:       map[string][]byte{protocol.PayloadKey: encoded},
	}
	if _, err := s.guest.CoreV1().Secrets(protocol.Namespace).Create(ctx, secret, createOptions); err != nil {
		return "", fmt.Errorf("creating Secret %s: %w", secret.Name, err)
	}
	s.revisions[secret.Name] = encoded
	return secret.Name, nil
}

// revisionsWithPullSecret returns the revisions that accept no pull secret but those that wanted does.
func (s *store) revisionsWithPullSecret(wanted protocol.Payload) sets.Set[string] {
	names := sets.New[string]()
	for name, encoded := range s.revisions {
		payload, err := protocol.Decode(encoded)
		sameMerge := protocol.SamePullSecret(payload.PullSecret, wanted.PullSecret)
		sameUnmerged := payload.UnmergedPullSecret == nil || wanted.AcceptsPullSecret(payload.UnmergedPullSecret)
		if err == nil && sameMerge && sameUnmerged {
			names.Insert(name)
		}
	}
	return names
}

// collectGarbage deletes what belongs to no listed pool or Node, and revisions that nothing names.
func (s *store) collectGarbage(ctx context.Context, pools []Pool) error {
	leases, records := sets.KeySet(s.leases), sets.New[string]()
	for _, configMap := range s.records {
		records.Insert(configMap.Name)
	}
	for _, pool := range pools {
		records.Delete(recordPrefix + pool.Name)
		for _, node := range pool.Nodes {
			leases.Delete(node.Name)
		}
	}
	core := s.guest.CoreV1()
	if err := deleteAll(ctx, s.guest.CoordinationV1().Leases(protocol.Namespace), sets.List(leases)...); err != nil {
		return err
	}
	if err := deleteAll(ctx, core.ConfigMaps(protocol.Namespace), sets.List(records)...); err != nil {
		return err
	}
	return deleteAll(ctx, core.Secrets(protocol.Namespace), sets.List(sets.KeySet(s.revisions).Difference(s.inUse))...)
}
