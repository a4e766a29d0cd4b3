package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Put takes in a record from the backend, unless the store has that version or a newer one.
func (s *Store) Put(record Record) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	old := s.stored[record.Name]
	if old != nil && old.Version >= record.Version {
		return
	}
	fresh := &stored{Record: record}
	if old != nil {
		// A part of the inventory replaces the entries that it listed before, and keeps them if it cannot be read.
		fresh.listed = old.listed
	}
	fresh.err = s.open(fresh)
	s.stored[record.Name] = fresh
	delete(s.notable, record.Name)
	if fresh.err != nil || len(record.Annotations) > 0 {
		s.notable[record.Name] = fresh
	}
	s.notify(record.Name, old != nil && hasNewOrder(old.Annotations, record.Annotations))
}

// Drop forgets a record that the backend did not have at the given version, unless the store has a newer one.
func (s *Store) Drop(name string, version int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	old := s.stored[name]
	if old == nil || old.Version > version {
		return
	}
	delete(s.stored, name)
	delete(s.notable, name)
	switch id, isCluster := s.clusterOf(name); {
	case isCluster:
		delete(s.clusters, id)
	case name == s.instanceName():
		s.instance = state.Instance{}
	default:
		s.replaceEntries(old.listed, map[fleet.ID]state.Entry{})
	}
	s.notify(name, hasNewOrder(old.Annotations, nil))
}

// Replace takes in all the records that the backend had at the given version.
// It returns false, and takes in nothing, if one is older than the store knows it to have been by then:
// the backend has gone back in time, and only a new store can be trusted.
func (s *Store) Replace(records []Record, version int64) bool {
	s.mutex.RLock()
	gone := maps.Clone(s.stored)
	s.mutex.RUnlock()
	for _, record := range records {
		if old := gone[record.Name]; old != nil && record.Version < old.Version && old.Version <= version {
			return false
		}
	}
	for _, record := range records {
		delete(gone, record.Name)
		s.Put(record)
	}
	for name := range gone {
		s.Drop(name, version)
	}
	return true
}

func (s *Store) notify(name string, ordered bool) {
	id, isCluster := s.clusterOf(name)
	if !isCluster {
		id = fleet.ID{}
	}
	for _, listener := range s.listeners {
		listener(id, ordered)
	}
}

// ErrDamaged is in the error about a record that cannot be decoded. The orders on it can still be read and given.
var ErrDamaged = errors.New("damaged")

// open decodes a record, or says why the record must not be used.
func (s *Store) open(record *stored) error {
	format, err := strconv.Atoi(record.Format)
	if err == nil && format > s.newestFormat(record.Name) {
		return fmt.Errorf("the record %s/%s has format %d, and this gitsync knows formats up to %d; "+
			"run the newer gitsync that wrote it", s.Namespace, record.Name, format, s.newestFormat(record.Name))
	}
	if format == packedFormat {
		record.Text, err = unpack(record.Text)
	}
	if err == nil {
		err = s.decode(record)
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("the record %s/%s is %w; restore it, or delete it to have its objects adopted again",
		s.Namespace, record.Name, ErrDamaged)
	if id, isCluster := s.clusterOf(record.Name); isCluster {
		record.concernsOneCluster, s.clusters[id] = true, state.Damaged(id, err)
	}
	return err
}

func (s *Store) decode(record *stored) error {
	if id, isCluster := s.clusterOf(record.Name); isCluster {
		decoded := &state.Cluster{Skip: skipIn(record.Annotations)}
		s.clusters[id] = decoded
		// Unlike encoding/json, this keeps the whole numbers in a withheld value as integers.
		if err := utiljson.Unmarshal([]byte(record.Text), decoded); err != nil {
			return err
		}
		return decoded.Validate(id)
	}
	if record.Name == s.instanceName() {
		s.instance = state.Instance{}
		return json.Unmarshal([]byte(record.Text), &s.instance)
	}
	return s.decodeShard(record)
}

func (s *Store) decodeShard(record *stored) error {
	var entries map[string]state.Entry
	if err := json.Unmarshal([]byte(record.Text), &entries); err != nil {
		return err
	} else if entries == nil {
		return errors.New("it is null")
	}
	byID := make(map[fleet.ID]state.Entry, len(entries))
	for key, entry := range entries {
		id, err := parseInventoryKey(key)
		if err != nil {
			return err
		}
		byID[id] = entry
	}
	before := record.listed
	record.listed = slices.AppendSeq(make([]fleet.ID, 0, len(byID)), maps.Keys(byID))
	s.replaceEntries(before, byID)
	return nil
}

// replaceEntries puts some entries, whose map it takes over, in the place of those that a shard had before.
func (s *Store) replaceEntries(before []fleet.ID, entries map[fleet.ID]state.Entry) {
	for _, id := range before {
		if _, stays := entries[id]; !stays {
			entries[id] = state.Entry{}
		}
	}
	s.inventory = s.inventory.With(entries)
}
