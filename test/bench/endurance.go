package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (s *service) soak() {
	for commits := 1; commits <= 1000; commits++ {
		s.push()
		if commits == 250 || commits == 1000 {
			row(fmt.Sprintf("After %d commits in a row", commits), s.resources(), "", "")
		}
	}
}

// unrelatedSecrets compares a service's memory before and after 20,000 Secrets appear,
// half of them in the clusters' namespace.
func (s *stage) unrelatedSecrets() {
	running := s.startService()
	before := running.peakMiB()
	s.createNamespace("control-planes")
	var creators errgroup.Group
	creators.SetLimit(8)
	for i := range 20_000 {
		creators.Go(func() error {
			name := fmt.Sprint("unrelated-", i)
			secret := &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Data:       map[string][]byte{"tls.key": filler(name, 2048)},
			}
			secrets := s.kube.CoreV1().Secrets([]string{namespace, "control-planes"}[i%2])
			_, err := secrets.Create(context.Background(), secret, metav1.CreateOptions{})
			return err
		})
	}
	s.Must(creators.Wait())
	during := running.peakMiB()
	running.Stop()
	running = s.startService()
	memory := fmt.Sprintf("%d MiB without, %d MiB after watching them appear, %d MiB started beside them",
		before, during, running.peakMiB())
	row("20,000 unrelated Secrets", memory, "", "")
	running.Stop()
}
