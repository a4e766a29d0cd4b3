package controller_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// These tests make each step themselves, and look at what it covers and when it asks for the next.

func stepwise(t *testing.T, test func(*running)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, controller.Settings{}, asItIs)
		r.step()
		r.reportNodes()
		r.settle()
		test(r)
	})
}

func (r *running) step() controller.Result {
	r.Helper()
	result, err := r.controller.Step(r.Context(), r.git, time.Now())
	r.must(err)
	return result
}

// settle makes steps until one has left no news, and returns that one.
func (r *running) settle() controller.Result {
	r.Helper()
	for range 10 {
		if result := r.step(); !result.HasNews {
			return result
		}
	}
	r.Fatal("the news does not end")
	return controller.Result{}
}

func (r *running) OperatorReports() []hypershift.VersionReport { return r.reports }

func (r *running) Load(ctx context.Context, attempt *controller.Attempt) error {
	if batch := attempt.Pass.Batch; batch != nil {
		var names []string
		for _, id := range batch.Clusters {
			names = append(names, id.Name)
		}
		r.batch = strings.Join(slices.Sorted(slices.Values(names)), " ")
	}
	return r.Server.Load(ctx, attempt)
}

func (r *running) Follow(ctx context.Context, ids ...fleet.ID) (int, error) {
	if r.follow != nil {
		return r.follow(ids)
	}
	return r.Server.Follow(ctx, ids...)
}

func (r *running) Syncers(ctx context.Context, clusters []fleet.ID) map[fleet.ID]observed.Presence {
	answers := r.Server.Syncers(ctx, clusters)
	for cluster := range answers {
		if r.syncer != nil {
			answers[cluster] = r.syncer()
		}
	}
	return answers
}

var notesID = fleet.NewID("ConfigMap", sim.MemoryNamespace, "notes")

func source(id fleet.ID, data tree.Map) *fleet.Object {
	return fleet.NewObject(tree.Map{
		"apiVersion": "v1", "kind": id.Kind, "metadata": tree.Map{"name": id.Name, "namespace": id.Namespace}, "data": data,
	})
}

func notes() *fleet.Object { return source(notesID, tree.Map{"text": "a"}) }

func (r *running) edit(id fleet.ID) {
	r.memory.Patch(id, "kubectl", tree.Map{"metadata": tree.Map{"labels": tree.Map{"edited": time.Now().Format("150405")}}})
}

func (r *running) reportAgain(cluster string) {
	r.memory.SetStatus(poolID(cluster), tree.Map{"replicas": int64(2), "version": "4.20.1", "again": true})
}

// leaveNotesBehind has a ConfigMap leave Git that may not be deleted.
func (r *running) leaveNotesBehind() {
	r.revise(fleet.NewObject(tree.With(notes().Content, "keep", "metadata", "annotations", "helm.sh/resource-policy")))
	r.settle()
	delete(r.revise().Objects, notesID)
	r.settle()
}

func (r *running) refuse(refused fleet.ID, err error) {
	r.beforeApply = func(id fleet.ID) error {
		if id == refused {
			return err
		}
		return nil
	}
}

func (r *running) holdRolloutOfA() {
	r.revise(pool("a", 2, "large")).Profile.Rollouts.Approval = "required"
	r.settle()
}

func TestHowFarAStepReaches(t *testing.T) {
	const changes, openWork, whole = controller.Changes, controller.OpenWork, controller.Fleet
	looseError := fleet.Problems{{Severity: fleet.Error, Code: "Loose", Message: "it is no cluster's"}}
	for _, row := range []struct {
		name   string
		change func(*running)
		want   controller.Reach
	}{
		{"nothing has happened", func(*running) {}, changes},
		{"a commit scales a pool", func(r *running) { r.revise(pool("a", 3, "small")) }, changes},
		{"a commit rolls one", func(r *running) { r.revise(pool("a", 2, "large")) }, openWork},
		{"a commit breaks one", func(r *running) { r.revise(withMissingConfig(pool("a", 2, "small"))) }, openWork},
		{"a commit adds a broken one", func(r *running) {
			r.revise(fleet.NewObject(tree.With(withMissingConfig(pool("a", 2, "small")).Content, "a-new", "metadata", "name")))
		}, openWork},
		{"a commit adds a cluster", func(r *running) {
			r.revise(manifest(clusterID("d"), tree.Map{"platform": tree.Map{"type": "AWS"}}))
		}, openWork},
		{"a commit adds what no cluster uses", func(r *running) { r.revise(notes()) }, changes},
		{"a commit removes it", func(r *running) {
			r.revise(notes())
			r.settle()
			delete(r.revise().Objects, notesID)
		}, openWork},

		{"the profile changes", func(r *running) { r.revise().Profile.Prune.Limit++ }, whole},
		{"a CRD changes", func(r *running) {
			r.revise().CRDs = []*fleet.CRD{{Digest: "old"}}
			r.settle()
			r.revise().CRDs = []*fleet.CRD{{Digest: "new"}}
		}, whole},
		{"a file cannot be read", func(r *running) { r.revise().Unreadable = []string{"file"} }, whole},
		{"an object is skipped", func(r *running) { r.revise().Skipped = []fleet.ID{notesID} }, whole},
		{"a file is absent", func(r *running) { r.revise().Absent = []string{"file"} }, whole},
		{"the operator is replaced", func(r *running) { r.reports = []hypershift.VersionReport{{Commit: "new"}} }, whole},
		{"someone else writes the inventory", func(r *running) {
			r.must(r.records.UpdateInventory(r.Context(), map[fleet.ID]state.Entry{notesID: {APIVersion: "v1"}}))
		}, whole},
		{"a record could not be written", func(r *running) {
			r.beforeRecord = func(name string) bool { return name != "instance" }
			r.revise(pool("a", 2, "large"))
			r.step()
			r.beforeRecord = nil
		}, whole},
		{"the last step failed", func(r *running) {
			r.beforePrepare = func() error { return errRefused }
			if _, err := r.controller.Step(r.Context(), r.git, time.Now()); !errors.Is(err, errRefused) {
				r.Errorf("the step returned %v", err)
			}
			r.beforePrepare = nil
		}, whole},
		{"the last pass was only for drift", func(r *running) {
			_, err := r.controller.Pass(r.Context(), r.git, observed.DriftOnly, changes)
			r.must(err)
		}, whole},

		{"an error is no cluster's", func(r *running) {
			r.revise().Problems = looseError
			r.settle()
		}, openWork},
		{"a freeze ends, and nothing waits", func(r *running) {
			r.revise().Profile.Rollouts.Freezes = []fleet.Freeze{{From: "2000-01-01", Until: "2000-01-01"}}
			r.settle()
			time.Sleep(24 * time.Hour)
			r.step()
		}, changes},
		{"someone asks to reconsider", func(r *running) { r.controller.Reconsider() }, openWork},
		{"a cluster that waits reports a status", func(r *running) {
			r.holdRolloutOfA()
			r.reportAgain("a")
		}, changes},
		{"a commit changes what it waits for", func(r *running) {
			r.holdRolloutOfA()
			r.revise(pool("a", 2, "huge"))
		}, openWork},
		{"a pool is edited", func(r *running) { r.edit(poolID("a")) }, changes},
		{"and may have freed what has left Git", func(r *running) {
			r.leaveNotesBehind()
			r.edit(poolID("a"))
		}, openWork},
		{"a status frees nothing", func(r *running) {
			r.leaveNotesBehind()
			r.reportAgain("a")
		}, changes},
		{"what has left Git is edited", func(r *running) {
			r.leaveNotesBehind()
			r.edit(notesID)
		}, openWork},
		{"or comes back", func(r *running) {
			r.leaveNotesBehind()
			r.revise(notes())
		}, openWork},
		{"and is like any other object then", func(r *running) {
			r.leaveNotesBehind()
			r.revise(notes())
			r.settle()
			r.edit(notesID)
		}, changes},
		{"it is looked at again after a minute", func(r *running) {
			r.leaveNotesBehind()
			time.Sleep(time.Minute)
		}, openWork},
		{"and no sooner", func(r *running) {
			r.leaveNotesBehind()
			time.Sleep(59 * time.Second)
		}, changes},
		{"nor if nothing has left", func(*running) { time.Sleep(time.Hour) }, changes},
	} {
		t.Run(row.name, func(t *testing.T) {
			stepwise(t, func(r *running) {
				row.change(r)
				if got := r.step().Reach; got != row.want {
					t.Errorf("the reach is %d, want %d", got, row.want)
				}
			})
		})
	}
}

func TestAPassCoversWhatItIsAskedTo(t *testing.T) {
	stepwise(t, func(r *running) {
		for _, c := range []struct {
			scope observed.Scope
			want  controller.Reach
		}{{observed.CommitsOnly, controller.OpenWork}, {observed.CommitsAndDrift, controller.Fleet}} {
			if result, err := r.controller.Pass(r.Context(), r.git, c.scope, controller.OpenWork); err != nil || result.Reach != c.want {
				t.Errorf("for scope %d the reach is %d, want %d: %v", c.scope, result.Reach, c.want, err)
			}
		}
	})
}

// nextBatch makes a step, and names the clusters that it has looked at.
func (r *running) nextBatch() string {
	r.Helper()
	r.step()
	return r.batch
}

func TestACommitGoesAheadOfTheFleetsNews(t *testing.T) {
	stepwise(t, func(r *running) {
		r.reportAgain("b")
		r.revise(pool("a", 3, "small"))
		if first := r.step(); r.batch != "a" || first.Writes != 1 || !first.HasNews || !first.Next.Equal(time.Now()) {
			t.Errorf("the first step looked at %q: %+v", r.batch, first)
		}
		if !strings.Contains(r.nextBatch(), "b") {
			t.Errorf("the second step looked at %q", r.batch)
		}
	})
}

func TestAWiderStepLeavesNoNewsBehind(t *testing.T) {
	stepwise(t, func(r *running) {
		r.reportAgain("b")
		r.revise(pool("a", 2, "large"))
		if got := r.nextBatch(); got != "a b" {
			t.Errorf("the step looked at %q", got)
		}
	})
}

func TestWhenAStepComesBack(t *testing.T) {
	for _, row := range []struct {
		name   string
		change func(*running)
		// want is what the step after that wait looks at.
		wait time.Duration
		want string
	}{
		{"to nothing in a fleet at rest", func(*running) {}, 5 * time.Second, ""},
		{"nor to a wait for approval", func(r *running) { r.holdRolloutOfA() }, 5 * time.Second, ""},
		{"to a pool that rolls", func(r *running) { r.revise(pool("a", 2, "large")) }, 5 * time.Second, "a"},
		{"to an error", func(r *running) { r.revise(withMissingConfig(pool("a", 2, "small"))) }, time.Minute, "a"},
		{"to a pause, which ends unseen", func(r *running) {
			r.memory.Patch(poolID("a"), "kubectl", tree.Map{"spec": tree.Map{"pausedUntil": "2100-01-01T00:00:00Z"}})
			r.revise(pool("a", 2, "large"))
		}, time.Minute, "a"},
	} {
		t.Run(row.name, func(t *testing.T) {
			stepwise(t, func(r *running) {
				row.change(r)
				r.settle()
				time.Sleep(time.Second)
				r.settle()
				if got := r.nextBatch(); got != "" {
					t.Errorf("a step looked at %q at once", got)
				}
				time.Sleep(row.wait)
				if got := r.nextBatch(); got != row.want {
					t.Errorf("after %s a step looked at %q, want %q", row.wait, got, row.want)
				}
			})
		})
	}
}

func TestTheNextStepIsDueWithTheFirstThingThatIs(t *testing.T) {
	stepwise(t, func(r *running) {
		expect := func(why string, want time.Duration) {
			t.Helper()
			if got := time.Until(r.settle().Next); got != want {
				t.Errorf("%s: the next step is due in %s, want %s", why, got, want)
			}
		}
		expect("at rest", 5*time.Second)
		r.leaveNotesBehind()
		expect("with a leftover", 5*time.Second)
		time.Sleep(58 * time.Second)
		expect("shortly before its turn", 2*time.Second)

		r.revise(pool("a", 2, "large"))
		r.settle()
		time.Sleep(2 * time.Second)
		expect("two seconds into a rollout", 3*time.Second)

		r.restart(controller.Settings{FollowEvery: time.Second})
		expect("with a setting", time.Second)
	})
}

func TestOnlyAnEditOfAManagedObjectMayBeDrift(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*running)
		want   bool
	}{
		"an edit":           {func(r *running) { r.edit(poolID("a")) }, true},
		"a status":          {func(r *running) { r.reportAgain("a") }, false},
		"an unknown object": {func(r *running) { r.memory.Create(notesID, "v1") }, false},
	} {
		stepwise(t, func(r *running) {
			c.change(r)
			if first, second := r.step().SawEdits, r.step().SawEdits; first != c.want || second {
				t.Errorf("%s: the steps say %t and %t", name, first, second)
			}
		})
	}
}

func TestACommitIsOnRecordBeforeItsFirstWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, controller.Settings{}, asItIs)
		var begun []string
		r.beforePrepare = func() error {
			begun = append(begun, r.records.Instance().Begun)
			return nil
		}
		r.step()
		r.step()
		r.revise(pool("a", 3, "small"))
		r.step()
		if begun = slices.Compact(begun); !slices.Equal(begun, []string{"", "first+"}) || r.records.Instance().Begun != "" {
			t.Errorf("the steps found %q begun, and left %q", begun, r.records.Instance().Begun)
		}

		r.beforeRecord = func(string) bool { return true }
		r.revise(pool("a", 4, "small"))
		if result, err := r.controller.Step(r.Context(), r.git, time.Now()); err == nil || result.Writes > 0 {
			t.Errorf("without the record, the step made %d writes and returned %v", result.Writes, err)
		}
	})
}

func TestAWriteThatLosesARaceIsJudgedAgainButNotForEver(t *testing.T) {
	for losses, want := range map[int]struct {
		tries, writes int
		unfinished    bool
	}{1: {2, 2, false}, 100: {3, 1, true}} {
		stepwise(t, func(r *running) {
			tries := 0
			r.beforeApply = func(id fleet.ID) error {
				if id != poolID("a") {
					return nil
				}
				if tries++; tries <= losses {
					return kube.ErrChanged
				}
				return nil
			}
			r.revise(pool("a", 3, "small"), pool("b", 3, "small"))
			got := r.step()
			if tries != want.tries || got.Writes != want.writes || got.Unfinished != want.unfinished || len(got.Plan.Changes) != 2 {
				t.Errorf("with %d losses there were %d tries: %+v", losses, tries, got)
			}
		})
	}
}

func TestAnObjectOfNoClusterIsTriedAgain(t *testing.T) {
	stepwise(t, func(r *running) {
		r.refuse(notesID, kube.ErrChanged)
		r.revise(notes())
		if got := time.Until(r.step().Next); got != 500*time.Millisecond {
			t.Errorf("the next step is due in %s", got)
		}
		r.beforeApply = nil
		time.Sleep(500 * time.Millisecond)
		if r.step(); r.Get(notesID) == nil {
			t.Error("it was not made")
		}
	})
}

func TestTheStepForACommitDeletesWhatItRemoves(t *testing.T) {
	stepwise(t, func(r *running) {
		r.revise(notes())
		r.settle()
		delete(r.revise().Objects, notesID)
		if writes := r.step().Writes; writes != 1 || r.Get(notesID) != nil {
			t.Errorf("after %d writes the object is %v", writes, r.Get(notesID))
		}
	})
}

func TestWithTheAgentANewClusterGetsAPlaceholderCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t, controller.Settings{}, asItIs)
		r.git.Profile.InPlace.Agent.Image = "registry.example.com/agent@sha256:" + strings.Repeat("a", 64)
		r.step()
		if bundle := tree.JSON(r.memory.Content("ConfigMap", "a-gitsync-trust")); !strings.Contains(bundle, "BEGIN CERTIFICATE") {
			t.Errorf("its trust bundle is %s", bundle)
		}
	})
}

func TestPanicsAreCountedOrReturned(t *testing.T) {
	stepwise(t, func(r *running) {
		r.beforeApply = func(fleet.ID) error { panic("planted") }
		r.revise(pool("a", 3, "small"))
		if got := r.step().Panics; got != 1 {
			t.Errorf("a panic in a write counts as %d", got)
		}
		r.beforePrepare = func() error { panic("planted") }
		_, err := r.controller.Step(r.Context(), r.git, time.Now())
		if failure, isPanic := errors.AsType[*controller.PanicError](err); !isPanic || failure.Cause != "planted" {
			t.Errorf("a panic in the step returned %v", err)
		}
	})
}

func TestAPlanWritesNothingAndTakesNothingOffTheQueue(t *testing.T) {
	stepwise(t, func(r *running) {
		r.revise(pool("a", 3, "small"))
		records := r.memory.RecordVersion()
		described, _, err := r.controller.Plan(r.Context(), r.git, observed.CommitsOnly)
		if err != nil || len(described.Changes) != 1 || r.memory.RecordVersion() != records {
			t.Fatalf("the plan is %+v: %v", described, err)
		}
		if got := r.step().Writes; got != 1 {
			t.Errorf("the step after it made %d writes", got)
		}
	})
}

func TestAStepAsksForASourceThatItsCacheLacks(t *testing.T) {
	missing := fleet.NewID("ConfigMap", sim.MemoryNamespace, "missing")
	stepwise(t, func(r *running) {
		r.revise(withMissingConfig(pool("a", 2, "small")))
		r.follow = func([]fleet.ID) (int, error) { return 0, errRefused }
		if _, err := r.controller.Step(r.Context(), r.git, time.Now()); !errors.Is(err, errRefused) {
			t.Errorf("with no answer the step returned %v", err)
		}
		r.follow = func(ids []fleet.ID) (int, error) {
			if !slices.Contains(ids, missing) || r.Get(missing) != nil {
				return 0, nil
			}
			r.memory.Create(missing, "v1")
			return 1, nil
		}
		if problems := tree.JSON(r.step().Plan.Problems); strings.Contains(problems, "ReferenceMissing") {
			t.Errorf("once it is found the problems are %s", problems)
		}
	})
}

func TestARenamedPullSecretWaitsForWordOfTheSyncer(t *testing.T) {
	useSecret := func(r *running, name string) {
		secret := source(fleet.NewID("Secret", sim.MemoryNamespace, name), tree.Map{".dockerconfigjson": "eyJhdXRocyI6e319"})
		r.revise(secret, fleet.NewObject(tree.With(r.git.Objects[clusterID("a")].Content, name, "spec", "pullSecret", "name")))
	}
	for answer, want := range map[observed.Presence]int{observed.Present: 1, observed.NoAnswer: 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRunning(t, controller.Settings{}, asItIs)
			r.syncer = func() observed.Presence { return answer }
			useSecret(r, "old")
			r.step()
			r.reportNodes()
			r.settle()
			useSecret(r, "new")
			reach := r.step().Reach
			if record := r.records.Cluster(clusterID("a")); len(record.Aliases) != want || record.IsFollowed() || reach != controller.OpenWork {
				t.Errorf("with the answer %v the reach is %d, and the record %s", answer, reach, tree.JSON(record))
			}
		})
	}
}

func TestAStageWaitsForItsPeersWordOnTheCommit(t *testing.T) {
	stepwise(t, func(r *running) {
		finished := "first"
		r.restart(controller.Settings{Peers: func(commit, stage string) string {
			if commit == finished && stage == "dev/rest" {
				return ""
			}
			return "not yet"
		}})
		r.revise(pool("a", 2, "large")).Profile.Rollouts.Stages = []fleet.Stage{{Name: fleet.LastStage, After: []string{"dev/rest"}}}
		r.settle()
		r.expect(0, "a", "2 small stage")
		finished = r.git.Revision
		r.settle()
		r.expect(0, "a", "2 large")
	})
}
