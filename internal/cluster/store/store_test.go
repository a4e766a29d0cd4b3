package store

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func record(name, format, text string) Record {
	return Record{Name: name, Version: 1, Format: format, Text: text}
}

// The fixture is never edited: whatever a release has stored must open whole in every later one.
func TestRecordsOfFormat1OpenWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored tree.Map
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	records := New(newMemory(), "default", "gitsync")
	for name, content := range stored {
		records.Put(record(name, "1", tree.JSON(content)))
	}
	if err := records.Err(); err != nil {
		t.Fatal(err)
	}

	inventory := map[string]state.Entry{}
	for id, entry := range records.Inventory().All {
		inventory[inventoryKey(id)] = entry
	}
	var read tree.Map
	if err := json.Unmarshal([]byte(tree.JSON(tree.Map{
		"default.instance": records.Instance(), "default.inventory.05": inventory,
		"default.cluster.clusters.prod": records.Cluster(fleet.NewID("HostedCluster", "clusters", "prod")),
	})), &read); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(stored, read); diff != "" {
		t.Errorf("-stored +read:\n%s", diff)
	}
	if digest := state.Key("key").Digest("a", "b"); digest != "9c49c3c5495c4548d834" {
		t.Errorf("the digest is now %s, so every stored one would look changed", digest)
	}
	if shard := shardOf(fleet.NewID("Secret", "clusters", "pull-secret")); shard != 5 {
		t.Errorf("the shard is now %d, so stored entries would never be removed", shard)
	}
}

func TestUnusableRecordsAreRefused(t *testing.T) {
	for want, object := range map[string]Record{
		"has format 2": record("default.instance", "2", "{}"),
		"is damaged":   record("default.inventory.00", "1", "{"),
	} {
		records := New(newMemory(), "default", "gitsync")
		records.Put(object)
		if err := records.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that %s", err, want)
		}
	}
}
