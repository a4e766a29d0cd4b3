package store

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// memory is a stand-in for the ConfigMaps. It tells no store of a write, as if every watch lagged.
type memory struct {
	mutex   sync.Mutex
	records map[string]Record
	writes  int64
	key     state.Key
}

func newMemory() *memory { return &memory{records: map[string]Record{}} }

func (m *memory) Get(_ context.Context, name string) (Record, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	record, found := m.records[name]
	if !found {
		return record, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return record, nil
}

func (m *memory) Create(ctx context.Context, record Record) (Record, error) {
	return m.Update(ctx, record)
}

func (m *memory) Update(_ context.Context, record Record) (Record, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.records[record.Name].Version != record.Version {
		return Record{}, apierrors.NewConflict(schema.GroupResource{}, record.Name, nil)
	}
	m.writes++
	record.Version = m.writes
	m.records[record.Name] = record
	return record, nil
}

func (m *memory) Annotate(ctx context.Context, name, key, value string) (Record, error) {
	record, err := m.Get(ctx, name)
	if err != nil {
		return record, err
	}
	annotations := map[string]string{}
	maps.Copy(annotations, record.Annotations)
	annotations[key] = value
	record.Annotations = annotations
	return m.Update(ctx, record)
}

func (m *memory) Delete(_ context.Context, name string) error {
	delete(m.records, name)
	return nil
}

func (m *memory) LoadKey(context.Context) (state.Key, bool, error) { return m.key, m.key != nil, nil }

func (m *memory) CreateKey(_ context.Context, key state.Key) (state.Key, error) {
	m.key = key
	return key, nil
}

var prod = fleet.NewID("HostedCluster", "clusters", "prod")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitFor(rollout string) func(*state.Cluster) {
	return func(record *state.Cluster) { record.Waiting = []state.Waiting{{ID: rollout}} }
}

func TestAnApprovalLastsWhileItsRolloutWaits(t *testing.T) {
	backend := newMemory()
	service, command := New(backend, "default", "gitsync"), New(backend, "default", "gitsync")
	must(t, service.UpdateCluster(t.Context(), prod, waitFor("a")))
	must(t, command.Approve(t.Context(), prod, "a", "now"))

	// The service has not seen the approval, so this write loses a race and starts over.
	must(t, service.UpdateCluster(t.Context(), prod, func(record *state.Cluster) { record.Managed = true }))
	if diff := cmp.Diff(map[fleet.ID][]string{prod: {"a"}}, service.Approvals()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if !service.Approved(prod, "a") || !service.Cluster(prod).Managed {
		t.Error("the approval or the edit was lost")
	}

	must(t, service.UpdateCluster(t.Context(), prod, waitFor("b")))
	if approvals := service.Approvals(); len(approvals) > 0 {
		t.Errorf("%v outlived the rollout", approvals)
	}
}

func TestAnEditThatChangesNothingIsNotWritten(t *testing.T) {
	backend := newMemory()
	records := New(backend, "default", "gitsync")
	must(t, records.UpdateCluster(t.Context(), prod, waitFor("a")))
	must(t, records.UpdateCluster(t.Context(), prod, waitFor("a")))
	if backend.writes != 1 {
		t.Errorf("%d writes, want 1", backend.writes)
	}
}

func TestARecordThatWasDeletedMeanwhileIsMadeAgain(t *testing.T) {
	backend := newMemory()
	records := New(backend, "default", "gitsync")
	must(t, records.UpdateCluster(t.Context(), prod, waitFor("a")))
	clear(backend.records)
	must(t, records.UpdateCluster(t.Context(), prod, func(record *state.Cluster) { record.Managed = true }))
	want := &state.Cluster{Namespace: "clusters", Name: "prod", Managed: true}
	if diff := cmp.Diff(want, records.Cluster(prod)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTheInventoryIsReplacedAndNeverEdited(t *testing.T) {
	records := New(newMemory(), "default", "gitsync")
	secret, entry := fleet.NewID("Secret", "clusters", "pull-secret"), state.Entry{APIVersion: "v1"}
	must(t, records.UpdateInventory(t.Context(), map[fleet.ID]state.Entry{prod: entry, secret: entry}))
	before := records.Inventory()
	must(t, records.UpdateInventory(t.Context(), map[fleet.ID]state.Entry{secret: {}}))
	if diff := cmp.Diff(map[fleet.ID]state.Entry{prod: entry}, maps.Collect(records.Inventory().All)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if !before.Has(secret) || before == records.Inventory() {
		t.Errorf("the inventory that was handed out is now %v", maps.Collect(before.All))
	}
	if same := before.With(map[fleet.ID]state.Entry{prod: entry}); same != before {
		t.Error("an entry that was set to what it is made another inventory")
	}
}

func TestTheKeyIsStoredOnlyOnRequest(t *testing.T) {
	backend := newMemory()
	records := New(backend, "default", "gitsync")
	provisional, err := records.Key(t.Context(), false)
	must(t, err)
	if len(provisional) == 0 || backend.key != nil {
		t.Fatal("a reader must get a key, and store none")
	}
	_, err = records.Key(t.Context(), true)
	must(t, err)
	if string(backend.key) != string(provisional) {
		t.Error("the stored key is not the one that digests were made with")
	}
}

func TestDeletingADamagedShardLeavesTheOtherRecords(t *testing.T) {
	records := New(newMemory(), "default", "gitsync")
	must(t, records.UpdateInstance(t.Context(), func(record *state.Instance) { record.Commit = "applied" }))
	records.Put(Record{Name: "default.inventory.07", Version: 9, Format: "1", Text: "{"})
	records.Drop("default.inventory.07", 10)
	if commit := records.Instance().Commit; commit != "applied" || records.Err() != nil {
		t.Errorf("the commit is %q, and the error %v", commit, records.Err())
	}
}

func TestAChangeOfTheInstanceRecordIsHeard(t *testing.T) {
	records, heard := New(newMemory(), "default", "gitsync"), 0
	records.OnChange(func(fleet.ID, bool) { heard++ })
	must(t, records.UpdateInstance(t.Context(), func(record *state.Instance) { record.Begun = "next" }))
	if heard != 1 {
		t.Errorf("the listener was called %d times", heard)
	}
}

// The limit of objects in a revision is 200,000, of which a shard has one in 32.
func TestAShardOfTheLargestInventoryFitsAConfigMap(t *testing.T) {
	backend, key, entries := newMemory(), state.Key("key"), map[fleet.ID]state.Entry{}
	for i := 0; len(entries) < 200_000/inventoryShards*11/10; i++ {
		name := fmt.Sprintf("production-europe-west-%06d-workers", i)
		if id := fleet.NewID("NodePool", "clusters", name); shardOf(id) == 0 {
			entries[id] = state.Entry{
				APIVersion: "hypershift.openshift.io/v1beta1", File: "clusters/" + name + "/pool.yaml",
				Declared: key.Digest(name), Applied: key.Digest(name),
			}
		}
	}
	must(t, New(backend, "default", "gitsync").UpdateInventory(t.Context(), entries))
	stored, restarted := backend.records["default.inventory.00"], New(backend, "default", "gitsync")
	restarted.Put(stored)
	if read := maps.Collect(restarted.Inventory().All); len(stored.Text) > 1<<20 || !maps.Equal(read, entries) {
		t.Errorf("the shard has %d bytes, and gives %d of %d entries", len(stored.Text), len(read), len(entries))
	}
}
