package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// joinsPerSecond is how many machines join the fleet while its statuses keep changing.
const joinsPerSecond = 10

// churn has machines join, each in another pool, until stop is called. That returns how many statuses it has written:
// one for each machine that appears, and one when its node is ready.
func (s *stage) churn() (stop func() (changes int)) {
	var running sync.WaitGroup
	stopped, changes := make(chan struct{}), 0
	running.Go(func() {
		ticker := time.NewTicker(time.Second / joinsPerSecond / 2)
		defer ticker.Stop()
		for ; ; changes++ {
			isReady := changes%2 == 1
			select {
			case <-stopped:
				if !isReady {
					return
				}
			case <-ticker.C:
			}
			// A prime, so that the pools are spread over the fleet.
			cluster := changes / 2 * 7919 % s.clusters
			s.Must(s.patchStatus(standin.NodePools, clusterName(cluster)+"-"+zones[0], poolStatus(cluster, 0, isReady)))
		}
	})
	return func() int {
		close(stopped)
		running.Wait()
		return changes
	}
}

// poolStatus returns that of a pool at rest, or of one that waits for the node of its second machine.
func poolStatus(cluster, zone int, isReady bool) tree.Map {
	all := conditions(poolConditions, bornAt(cluster).Add(time.Duration(zone+1)*time.Minute+time.Second))
	if isReady {
		return tree.Map{"replicas": 2, "version": "4.19.10", "conditions": all}
	}
	for _, entry := range all {
		if condition := tree.Object(entry); condition["type"] == "AllMachinesReady" || condition["type"] == "AllNodesHealthy" {
			condition["status"], condition["reason"] = "False", "WaitingForNodeRef"
		}
	}
	return tree.Map{"replicas": 1, "version": "4.19.10", "conditions": all}
}

// whileJoining measures a commit while machines join.
func (s *service) whileJoining() sample {
	stop := s.churn()
	defer stop()
	return repeat(warmRuns, s.warm)
}

// statusChange measures the CPU time that the service spends on one change of a status.
func (s *service) statusChange() time.Duration {
	before, stop := s.cpu(), s.churn()
	time.Sleep(30 * time.Second)
	changes := stop()
	return (s.cpu() - before) / time.Duration(changes)
}

func compareStatusChanges(large, small time.Duration) {
	ratio := float64(large) / float64(small)
	row("2,000 clusters: CPU for one status change", large.Round(10*time.Microsecond),
		fmt.Sprint("200 clusters: ", small.Round(10*time.Microsecond)),
		judged(fmt.Sprintf("%.1f times as much, target at most 2", ratio), ratio <= 2))
}
