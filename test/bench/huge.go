package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// hugeFleet has one service apply 10,000 clusters, watch them report, and then take commits.
func hugeFleet(p *testenv.Program) {
	s := newRunningStage(p, fleetSize, plain)
	running := s.startService()
	small, smallAndBusy := repeat(warmRuns, running.warm), running.whileJoining()
	running.Stop()
	s.stop()

	s = newStage(p, hugeFleetSize, plain)
	s.environment = []string{"GITSYNC_WORKER_MEMORY=1024"}
	began := time.Now()
	running = s.startService()
	row("10,000 clusters: first apply by the service",
		fmt.Sprintf("%s, %d MiB", time.Since(began).Round(time.Second), running.peakMiB()), "", "")
	s.reportStatus()
	running.awaitRest()
	atMostTwice("10,000 clusters: service, webhook to Secret written", repeat(warmRuns, running.warm), "200 clusters", small)
	atMostTwice("… while ten machines join each second", running.whileJoining(), "200 clusters", smallAndBusy)

	page := ""
	loading := repeat(warmRuns, func() sample {
		began := time.Now()
		page = running.Get("/")
		return sample{wall: time.Since(began)}
	})
	row("10,000 clusters: status page", fmt.Sprintf("%s, %d kB", loading.wall.Round(time.Millisecond), len(page)/1000), "",
		judged("target under 500ms", loading.wall < time.Second/2))
	memory := func(when string) {
		row("10,000 clusters: service memory, "+when, fmt.Sprintf("%d MiB", running.peakMiB()), "",
			judged("target under 1536", running.peakMiB() < 1536))
		running.Stop()
	}
	memory("first apply included")
	running = s.startService()
	memory("after a restart")

	largest := s.largestRecord()
	row("10,000 clusters: largest record", fmt.Sprintf("%d KiB", largest>>10), "",
		judged("target under Kubernetes' 1024", largest < 1<<20))
	row("10,000 clusters: cold offline `plan`, one Secret", s.plan(), "", "")
	s.stop()
}

func (s *stage) largestRecord() (largest int) {
	records, err := s.kube.CoreV1().ConfigMaps("gitsync").List(context.Background(), metav1.ListOptions{})
	s.Must(err)
	for _, record := range records.Items {
		largest = max(largest, record.Size())
	}
	return largest
}
