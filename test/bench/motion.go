package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// fleetInMotion measures a one-Secret commit while more and more else is going on. Nothing that starts ever ends,
// since no operator runs. It also compares the changes to a shared Secret at two sizes.
func fleetInMotion(p *testenv.Program) {
	hosted := newHostedCluster(p)
	s := newRunningStage(p, fleetSize, sharing).withHostedCluster(hosted).startService()
	statusChange := s.statusChange()
	stopChurn := s.churn()
	idle := repeat(warmRuns, s.warm)
	measure := func(name, sign string) {
		if seen := strings.Count(s.Get("/status.json"), sign); seen < s.clusters-1 {
			s.Fatalf("%s: only %d clusters show %s", name, seen, sign)
		}
		busy := repeat(warmRuns, s.warm)
		ratio := float64(busy.wall) / float64(idle.wall)
		row(name, busy, "Idle: "+idle.String(), judged(
			fmt.Sprintf("%.1f times as long, target at most 2 and no more requests", ratio),
			ratio <= 2 && busy.requests <= idle.requests))
	}
	rotation := s.rotateShared()
	measure("Service, during a shared rotation", `"path":"spec.pullSecret.name","startedAt"`)
	rename := s.renameShared()
	measure("… and with an alias in every cluster", `"live":"shared-pull-secret"`)
	s.upgradeInStages()
	measure("… and during a staged upgrade", `"for":"stage"`)
	s.silenceHostedClusters()
	measure("… and with 200 silent hosted clusters", silentMessage)
	stopChurn()
	s.Stop()
	s.stop()
	if !wanted("large") {
		return
	}

	s = newRunningStage(p, largeFleetSize, sharing).withHostedCluster(hosted).startService()
	compareStatusChanges(s.statusChange(), statusChange)
	stopChurn = s.churn()
	atMostTwice("2,000 clusters: service, webhook to Secret written", repeat(warmRuns, s.warm), "200 clusters", idle)
	linear("2,000 clusters: rotating the shared Secret", s.rotateShared(), rotation)
	linear("2,000 clusters: renaming the shared Secret", s.renameShared(), rename)
	row("2,000 clusters: service memory after both", fmt.Sprintf("%d MiB", s.peakMiB()), "", "")
	stopChurn()
	s.Stop()
	s.stop()
}

// linear compares a fleet with one a tenth its size. A quarter on top is allowed for noise.
func linear(name string, large, small sample) {
	cost := func(s sample) string { return fmt.Sprintf("%.1f CPU s, %d requests", s.cpu.Seconds(), s.requests) }
	cpu, requests := float64(large.cpu)/float64(small.cpu), float64(large.requests)/float64(small.requests)
	row(name, cost(large), "200 clusters: "+cost(small), judged(
		fmt.Sprintf("%.1f times the CPU and %.1f times the requests, target linear", cpu, requests),
		max(cpu, requests) <= 12.5))
}

func (s *service) rotateShared() sample {
	s.rotations++
	s.repo.Write(sharedFile, strings.Split(s.repo.Read(sharedFile), ".dockerconfigjson:")[0]+
		".dockerconfigjson: "+auths("shared", s.rotations)+"\n")
	return s.apply("rotate the shared Secret")
}

func (s *service) renameShared() sample {
	s.repo.Replace(sharedFile, "shared-pull-secret", "renamed-pull-secret")
	s.replaceEverywhere("hostedcluster.yaml", "shared-pull-secret", "renamed-pull-secret")
	return s.apply("rename the shared Secret")
}

func (s *stage) replaceEverywhere(file, old, updated string) {
	for i := range s.clusters {
		s.repo.Replace("clusters/"+clusterName(i)+"/"+file, old, updated)
	}
}

func (s *service) upgradeInStages() {
	s.repo.Write("gitsync.yaml", s.layout.profile()+
		"rollouts: {stages: [{name: canary, clusters: {matchLabels: {fleet.example.com/cluster: hc-0000}}}]}\n")
	s.replaceEverywhere("hostedcluster.yaml", "4.19.10", "4.19.12")
	for _, zone := range zones {
		s.replaceEverywhere("nodepool-"+zone+".yaml", "4.19.10", "4.19.12")
	}
	s.apply("upgrade in stages")
}

// silentMessage is what the status says of a hosted cluster that does not answer.
const silentMessage = "cannot be reached"

// silenceHostedClusters gives every cluster an API server that never answers, and gitsync a reason to ask it.
func (s *service) silenceHostedClusters() {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Cleanup(func() { silent.Close() })
	kubeconfig := fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
  clusters: [{name: c, cluster: {server: "https://%s"}}], users: [{name: c, user: {token: t}}]}`, silent.Addr())
	_, err = s.kube.CoreV1().Secrets(namespace).Update(context.Background(), adminSecret("---\n"+kubeconfig), metav1.UpdateOptions{})
	s.Must(err)
	s.rotateShared()
	s.Await("every cluster to time out", func() bool {
		time.Sleep(time.Second)
		return strings.Count(s.Get("/status.json"), silentMessage) >= s.clusters
	})
	s.awaitRest()
}

// newHostedCluster starts an API server that stands in for every hosted cluster, and returns its kubeconfig.
// It has no Node, and the pull secret syncer's DaemonSet, without which a rename would roll.
func newHostedCluster(p *testenv.Program) []byte {
	server, err := testenv.StartAPIServer()
	p.Must(err)
	p.Cleanup(func() { _ = server.Stop() }) // There is nothing to do about a failure.
	labels := map[string]string{"name": hypershift.SyncerName}
	syncer := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: hypershift.SyncerName},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "syncer", Image: "syncer"}}},
			},
		},
	}
	_, err = kubernetes.NewForConfigOrDie(server.Config).AppsV1().DaemonSets(hypershift.SyncerNamespace).
		Create(context.Background(), syncer, metav1.CreateOptions{})
	p.Must(err)
	return server.Kubeconfig
}

func (s *stage) withHostedCluster(kubeconfig []byte) *stage {
	secret := adminSecret(string(kubeconfig))
	_, err := s.kube.CoreV1().Secrets(namespace).Create(context.Background(), secret, metav1.CreateOptions{})
	s.Must(err)
	s.forEachCluster(func(_ int, name string) error {
		return s.patchStatus(standin.HostedClusters, name, tree.Map{"kubeconfig": tree.Map{"name": secret.Name}})
	})
	return s
}

func adminSecret(kubeconfig string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "admin"}, StringData: map[string]string{"kubeconfig": kubeconfig},
	}
}
