package main

import (
	"regexp"
	"strings"
	"time"
)

const stages = `rollouts:
  stages:
    - name: canary
      clusters: {matchLabels: {tier: canary}}
      soak: 5s
    - name: rest
      approval: required
`

var releaseTag = regexp.MustCompile(`:4\.\d+\.\d+-`)

// stagedUpgrade upgrades both clusters with one commit: lab first, and prod once lab has soaked and someone approves.
func (d *demo) stagedUpgrade() {
	say("3. Upgrading the whole fleet in one commit, with lab as the canary.")
	d.repo.Replace("gitsync.yaml", "rollouts:\n", stages)
	d.repo.Replace("bases/kubevirt/cluster.yaml", "\nmetadata:\n", "\nmetadata:\n  labels: {tier: canary}\n")
	d.awaitSettled(d.repo.Commit("Make lab the canary"))
	for _, file := range []string{
		"bases/kubevirt/cluster.yaml", "bases/kubevirt/workers.yaml",
		"clusters/prod/cluster.yaml", "clusters/prod/web.yaml", "clusters/prod/batch.yaml",
	} {
		d.repo.Write(file, releaseTag.ReplaceAllString(d.repo.Read(file), ":4.20.9-"))
	}
	d.show("gitsync", "plan")
	since, commit := time.Now().UTC().Format(time.RFC3339), d.repo.Commit("Upgrade to 4.20.9")
	awaitCanary := func(state string) {
		d.Await("the canary to be "+state, func() bool {
			return strings.Contains(d.service.Get("/metrics"), `stage="canary",state="`+state+`"`)
		})
	}
	awaitCanary("rolling")
	say("Committed. The canary's control plane goes first, and then its pool. prod is approved now, and still waits.")
	d.show("gitsync", "approve", "--stage", "rest", "--reason", "change 1234")
	awaitCanary("soaking")
	d.show("gitsync", "status")
	d.awaitSettled(commit)
	d.show("gitsync", "history", "--since", since)
}
