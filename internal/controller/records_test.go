package controller_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// The tests in this file take a record away from a controller at work.

func oneSlot(policy *fleet.RolloutPolicy) { policy.MaxConcurrentPools = 1 }

func TestASlotThatNoRecordHasIsHandedOn(t *testing.T) {
	inBubble(t, oneSlot, func(r *running) {
		report := func(isUpdating string) {
			r.memory.SetStatus(poolID("a"), tree.Map{"replicas": int64(2), "version": "4.20.1", "conditions": []any{tree.Map{
				"type": "UpdatingPlatformMachineTemplate", "status": isUpdating,
				"observedGeneration": tree.Int(r.Get(poolID("a")).Content, "metadata", "generation"),
			}}})
		}
		r.commit(pool("a", 2, "large"), pool("b", 2, "large"))
		r.after(time.Second, func() {
			report("True")
			name := "default.cluster." + sim.MemoryNamespace + ".a"
			r.records.Put(store.Record{Name: name, Version: math.MaxInt64, Format: "1", Text: "damaged"})
		})
		r.expect(time.Minute, "b", "2 small slot")
		r.after(0, func() { report("False") })
		r.expect(time.Second, "b", "2 large")
	})
}

func TestARecordThatCannotBeWrittenKeepsNoSlot(t *testing.T) {
	inBubble(t, oneSlot, func(r *running) {
		r.after(0, func() { r.beforeRecord = func(name string) bool { return name == "a" } })
		r.commit(pool("a", 2, "large"), pool("b", 2, "large"))
		r.expect(5*time.Second, "b", "2 large")
		r.after(0, func() { r.beforeRecord = nil })
		r.expect(5*time.Second, "a", "2 small slot")
	})
}

func TestAnErrorOutlastsTheInstancesRecord(t *testing.T) {
	inBubble(t, asItIs, func(r *running) {
		r.after(0, func() { r.refuse(notesID, errors.New("refused")) })
		r.commit(notes())
		r.after(time.Minute, func() {
			r.must(r.memory.Records().Delete(r.Context(), "default.instance"))
			r.records.Drop("default.instance", math.MaxInt64)
		})
		r.after(10*time.Second, func() {
			if problems := r.records.Instance().Problems; len(problems) != 1 {
				r.Errorf("the problems are %v", problems)
			}
		})
	})
}
