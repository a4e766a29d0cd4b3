package rotation

import (
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/sim"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file checks promises 1 and 4: it revokes what gitsync lets go, and looks for whatever still holds that.

type oracle struct {
	*world
	failure *sim.Failure
	revoked contents
	// applied is the newest commit over which a pass has run without a fault.
	applied *commit
	// outsideEdits are the contents that did not come from Git.
	outsideEdits []outsideEdit
	// wasLive holds, by cluster, every content that its sources have had.
	wasLive  map[string]contents
	isEnding bool
	bootWatch
	keyWatch
	stageWatch
}

type outsideEdit struct {
	value contents
	// clusters used the source at the time, and commit was the newest.
	clusters []string
	commit   int
}

func newOracle(w *world) *oracle {
	o := &oracle{world: w, applied: w.head(), wasLive: map[string]contents{}}
	o.rollouts, o.warm = map[string]*watchedRollout{}, map[string]lastRestart{}
	o.keysHad, w.model.Booted = map[string][]string{}, o.sawBoot
	o.written, o.wasUnderWay, o.admissible = map[string]standin.Inputs{}, map[string]bool{}, map[string]*commit{}
	o.checkStages(w.head())
	o.noteLiveObjects()
	return o
}

// fail ends the history.
func (o *oracle) fail(promise int, kind, format string, arguments ...any) {
	o.failure = &sim.Failure{Promise: promise, Kind: kind, Detail: fmt.Sprintf(format, arguments...)}
	o.tellState()
	panic(o.failure)
}

func (o *oracle) sawPass(over *commit, isWhole bool) {
	if isWhole {
		o.applied = over
	}
	o.noteLiveObjects()
	o.checkStages(over)
}

func (o *oracle) noteLiveObjects() {
	o.model.Notice()
	for _, c := range o.model.Clusters {
		o.wasLive[c.Name] |= o.model.sources(c.Name)
		o.noteRollouts(c)
		o.noteEtcdKey(c)
	}
	o.checkEtcdKeys()
}

func (o *oracle) sawOutsideEdit(source string, before, value contents) {
	edit := outsideEdit{value: value, commit: o.head().number}
	for _, c := range o.model.Clusters {
		if name, _ := o.model.source(c.Name, credentialOf(source)); name == source {
			edit.clusters = append(edit.clusters, c.Name)
		}
	}
	o.outsideEdits = append(o.outsideEdits, edit)
	o.excused |= before | value
	o.noteLiveObjects()
}

func (o *oracle) sawVerdicts(verdicts []status.Credential) {
	for _, verdict := range verdicts {
		if verdict.Revocable {
			o.sawYes(verdict)
		}
	}
}

func (o *oracle) sawYes(verdict status.Credential) {
	source := verdict.Object[strings.LastIndex(verdict.Object, "/")+1:]
	if isEtcdKey(source) {
		o.sawYesToKey(source)
		return
	}
	named := slices.IndexFunc(o.commits, func(c *commit) bool { return c.revision() == verdict.Commit })
	if verdict.Commit == "" {
		named = o.commitThatAskedFor(source)
	}
	if named < 0 {
		o.fail(1, "a yes names no commit", "%s", source)
	}
	// A rename that keeps the content keeps the commit too, which then has the source under its earlier name.
	of, users := credentialOf(source), o.usersOf(source)
	var kept contents
	for _, cluster := range users {
		if kept = o.commits[named].valueFor(cluster, of); kept == o.lastValueOf(source, named) {
			break
		}
	}
	for _, cluster := range users {
		if wanted := o.applied.valueFor(cluster, of); o.applied.number >= named && wanted != 0 && wanted != kept {
			o.fail(1, "a yes while Git's content is held back", "%s says yes to %v, and Git has %v", source, kept, wanted)
		}
	}

	newly := o.contentsBefore(named, of, users) &^ kept &^ o.revoked
	// Content that Git has brought back, in a commit that gitsync has yet to see, is not for anyone to revoke.
	for _, unseen := range o.commits[o.applied.number+1:] {
		for cluster := range unseen.clusters {
			if unseen.valueFor(cluster, of) != o.applied.valueFor(cluster, of) {
				newly &^= unseen.valueFor(cluster, of)
			}
		}
	}
	if newly &^= o.onlyForOthers(of, users); newly != 0 {
		o.revoke(source, newly)
	}
}

// onlyForOthers returns what Git gives to other clusters, and the users of a source have never had.
// It can pass for their earlier content if it was theirs in a commit that no pass has read.
func (o *oracle) onlyForOthers(of credential, users []string) (theirs contents) {
	for cluster := range o.applied.clusters {
		if !slices.Contains(users, cluster) {
			theirs |= o.applied.valueFor(cluster, of)
		}
	}
	for _, cluster := range users {
		theirs &^= o.wasLive[cluster]
	}
	return theirs
}

// usersOf returns the clusters that name a source in the last commit that has it and that a pass has read.
func (o *oracle) usersOf(source string) []string {
	isRead := false
	for _, c := range slices.Backward(o.commits) {
		isRead = isRead || c.revision() == o.git.Revision
		if users := c.usersOf(source); isRead && len(users) > 0 {
			return users
		}
	}
	o.fail(1, "a yes for a source that Git never had", "%s", source)
	return nil
}

// lastValueOf returns the value of a source in a commit, or else the first value that it got afterwards.
func (o *oracle) lastValueOf(source string, commit int) contents {
	for _, c := range o.commits[commit:] {
		if value := c.sources[source]; value != 0 {
			return value
		}
	}
	return 0
}

// contentsBefore returns all that the clusters had, or were meant to have, before a commit.
func (o *oracle) contentsBefore(commit int, of credential, clusters []string) (earlier contents) {
	for _, cluster := range clusters {
		for _, c := range o.commits[:commit] {
			earlier |= c.valueFor(cluster, of)
		}
		for _, edit := range o.outsideEdits {
			if edit.commit < commit && slices.Contains(edit.clusters, cluster) {
				earlier |= edit.value & of.all()
			}
		}
	}
	return earlier
}

// revoke checks the holders now, and then in a trial in which every pool is scaled and ignition-server restarted.
func (o *oracle) revoke(source string, earlier contents) {
	o.tell("    %s says yes, so %v is revoked", source, earlier)
	o.counts["revocations"]++
	o.reached["a revocation"] = true
	if !o.isEnding {
		o.reached["a revocation before the end"] = true
	}
	if o.revoked&credentialOf(source).all() != 0 {
		o.reached["a second revocation of one credential"] = true
	}
	if o.server.Content(externalSecret, source) != nil {
		o.reached["a revocation of what a controller made"] = true
	}
	o.revoked |= earlier
	o.checkHolders()

	trial := o.model.trial()
	trial.Booted = func(p *standin.Pool, m *standin.Machine) {
		o.checkHolder("after scaling", p.Name, "node", valuesIn(m.Holds))
	}
	for range 2 {
		trial.growEveryPool()
		trial.Settle(trial.Step)
		o.checkHoldersIn(trial, "after scaling")
		for _, c := range trial.Clusters {
			o.checkTokens(trial, c)
			for _, pod := range slices.Clone(c.Pods) {
				if pod.IsIgnitionServer() {
					trial.KillPod(c, pod.Name)
				}
			}
		}
	}
}

// checkTokens finds a pool that could boot only with revoked content.
func (o *oracle) checkTokens(model *hyperShift, c *standin.Cluster) {
	for _, p := range c.Pools {
		t := model.TokenOf(c, p)
		pull, bundle := t.Hashes()
		if asked := (valueWithHash(pull) | valueWithHash(bundle)) & o.revoked; asked != 0 {
			o.fail(1, "a token in use asks for revoked content", "%s asks for %v", t.Name(), asked)
		}
	}
}

func (o *oracle) checkHolders() {
	o.checkEtcdKeys()
	if o.revoked != 0 {
		o.checkHoldersIn(o.model, "now")
	}
}

func (o *oracle) checkHoldersIn(model *hyperShift, when string) {
	for _, c := range model.Clusters {
		for holder, holds := range model.holders(c) {
			o.checkHolder(when, c.Name, holder, holds)
		}
	}
}

func (o *oracle) checkHolder(when, where, holder string, holds contents) {
	if held := holds & o.revoked; held != 0 {
		sort, _, _ := strings.Cut(holder, " ")
		o.fail(1, "revoked content is held "+when+" by a "+sort, "%s of %s has %v", holder, where, held)
	}
}

// holders yields all that has content in a cluster. The first word of a name is the sort of holder.
// A copy of a proxy CA that the cluster no longer names is none, since nothing reads it.
func (h *hyperShift) holders(c *standin.Cluster) iter.Seq2[string, contents] {
	return func(yield func(string, contents) bool) {
		goesOn := yield("source", h.sources(c.Name))
		add := func(sort, name string, held standin.Content) {
			goesOn = goesOn && (held == standin.Content{} || yield(sort+" "+name, valuesIn(held)))
		}
		for _, name := range []string{standin.PullSecretCopy, standin.BundleCopy, c.ProxyCA(), standin.ManagedBundle, standin.ServerConfig} {
			add("copy", name, h.Copy(c, name))
		}
		for _, name := range sortedKeys(c.Copies) {
			add("hosted-copy", name, c.Copies[name].Content)
		}
		tokens := h.Tokens(c)
		for i := range c.Pods {
			p := &c.Pods[i]
			for _, read := range p.Read {
				add("pod", p.Name, read)
			}
			add("payload", "being built", p.Building())
			for _, t := range tokens {
				add("payload", t.Name(), p.Cached(t))
			}
		}
		for _, p := range c.Pools {
			for i := range p.Machines {
				if m := &p.Machines[i]; !h.IsAbandoned(p, m) {
					add("node", m.Name, m.Holds)
				}
			}
		}
	}
}

// checkAllSayYes checks promise 4. A source that has been rotated must have a verdict, and every verdict must be yes.
func (o *oracle) checkAllSayYes(verdicts []status.Credential) {
	for _, verdict := range verdicts {
		if !verdict.Revocable && o.canReachYes(path.Base(verdict.Object)) {
			holder := verdict.Holders[0]
			o.fail(4, "no yes, because of the "+holder.Name, "%s in %s: %s", verdict.Object, holder.Cluster, holder.Message)
		}
	}
	hasVerdict := func(source string) bool {
		return slices.ContainsFunc(verdicts, func(verdict status.Credential) bool { return path.Base(verdict.Object) == source })
	}
	for cluster, file := range o.head().clusters {
		if had := o.keysHad[cluster]; len(had) > 1 && !hasVerdict(file.keys.active) {
			o.fail(4, "no verdict on a key that was rotated", "%s had %v", cluster, had)
		}
		for of, source := range file.sources {
			// What was edited outside Git and put back may never have been seen.
			rotated := o.wasLive[cluster] & credential(of).all() &^ o.head().sources[source] &^ o.outsideValues()
			if rotated != 0 && !hasVerdict(source) {
				o.fail(4, "no verdict on a source that was rotated", "%s had %v", source, rotated)
			}
		}
	}
}

func (o *oracle) outsideValues() (all contents) {
	for _, edit := range o.outsideEdits {
		all |= edit.value
	}
	return all
}
