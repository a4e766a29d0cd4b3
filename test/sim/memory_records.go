package sim

import (
	"context"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// storedRecords is what the server has of gitsync's records.
type storedRecords struct {
	records map[string]store.Record
	key     state.Key
}

func (s storedRecords) clone() storedRecords { return storedRecords{maps.Clone(s.records), s.key} }

// delivery is what a store was last told of the records. A deletion moves only their count.
type delivery struct {
	to      *store.Store
	version int64
	count   int
}

// memoryRecords is the store.Backend. The store writes the parts of the inventory side by side, hence the lock.
type memoryRecords struct{ *memory }

var configMaps = schema.GroupResource{Resource: "configmaps"}

func (m memoryRecords) Get(_ context.Context, name string) (store.Record, error) {
	m.recordLock.Lock()
	defer m.recordLock.Unlock()
	record, found := m.stored.records[name]
	if !found {
		return record, apierrors.NewNotFound(configMaps, name)
	}
	return record, nil
}

func (m memoryRecords) Create(ctx context.Context, record store.Record) (store.Record, error) {
	return m.Update(ctx, record) // A record that is not there has the version zero.
}

func (m memoryRecords) Update(_ context.Context, record store.Record) (store.Record, error) {
	m.recordLock.Lock()
	defer m.recordLock.Unlock()
	err := m.request(write{verb: "record", record: record.Name}, func() error {
		if m.stored.records[record.Name].Version != record.Version {
			return apierrors.NewConflict(configMaps, record.Name, nil)
		}
		m.witness.output("a record", record.Text)
		record = m.keep(record)
		return nil
	})
	return record, err
}

func (m *memory) keep(record store.Record) store.Record {
	m.recordVersion++
	record.Version = m.recordVersion
	m.stored.records[record.Name] = record
	return record
}

// Annotate is a person's write, and so suffers no fault.
func (m memoryRecords) Annotate(ctx context.Context, name, key, value string) (store.Record, error) {
	record, err := m.Get(ctx, name)
	if err != nil {
		return record, err
	}
	annotations := map[string]string{}
	maps.Copy(annotations, record.Annotations)
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
	record.Annotations = annotations
	return m.keep(record), nil
}

func (m memoryRecords) Delete(_ context.Context, name string) error {
	m.recordLock.Lock()
	defer m.recordLock.Unlock()
	return m.request(write{verb: "record", record: name}, func() error {
		delete(m.stored.records, name)
		return nil
	})
}

func (m memoryRecords) LoadKey(context.Context) (state.Key, bool, error) {
	return m.stored.key, m.stored.key != nil, nil
}

// CreateKey stores a key of its own in place of the random one, so that a history always gives the same digests.
func (m memoryRecords) CreateKey(context.Context, state.Key) (state.Key, error) {
	err := m.request(write{verb: "record", record: memoryInstance + "." + keyRecord}, func() error {
		if m.stored.key == nil {
			m.keysMade++
			m.stored.key = state.Key(fmt.Sprintf("digest key %d", m.keysMade))
		}
		return nil
	})
	return m.stored.key, err
}

// deliverRecords does what the watch does: it tells the store of the writes that it has not heard of.
func (m *memory) deliverRecords() { MemoryServer{m}.DeliverRecords(m.records) }

func (m *memory) loseRecords(which string) {
	maps.DeleteFunc(m.stored.records, func(name string, _ store.Record) bool { return recordNamed(name) == which })
	if which == keyRecord {
		m.stored.key = nil
	}
	m.deliverRecords()
}

func (m *memory) restoreRecords(which string) {
	isChosen := func(name string, _ store.Record) bool { return which == "" || recordNamed(name) == which }
	maps.DeleteFunc(m.stored.records, isChosen)
	for name, record := range m.backup.stored.records {
		if isChosen(name, record) {
			m.keep(record)
		}
	}
	if which == "" {
		m.stored.key = m.backup.stored.key
	}
	m.deliverRecords()
}
