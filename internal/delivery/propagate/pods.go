package propagate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// podsStage says whether the control plane's pods use the new content. A process may read a file only when it starts,
// so the only proof is that the pod is newer than what it mounts.
func (s *step) podsStage(ctx context.Context, rotation unprovenRotation) (state.Stage, error) {
	reference := rotation.reference
	if reference.Path == hypershift.ActiveKeyPath {
		return s.encryptionStage(reference), nil
	}
	if slices.Contains(reference.MountedNames(), hypershift.ManagedBundle) {
		if wait, err := s.bundlesAwaited(ctx); wait != "" || err != nil {
			return pending("%s", wait), err
		}
	}
	// writtenAt says, by name, how new a pod that reads the object has to be.
	writtenAt := map[string]time.Time{}
	if rotation.Previous != "" && rotation.Previous != reference.Name && reference.CopyName() == reference.Name {
		writtenAt[rotation.Previous] = hypershift.Forever
	}
	for _, name := range reference.MountedNames() {
		copied, err := s.copyOf(ctx, reference.Kind, name)
		if err != nil {
			return state.Stage{}, err
		}
		writtenAt[name] = s.dataWrittenAt(copied)
	}
	pods, err := s.runningPods(ctx, "")
	if err != nil {
		return state.Stage{}, err
	}

	var older []string
	isRead := false
	for _, pod := range pods {
		for _, name := range sourcesOf(pod, reference.Kind) {
			at, isCopy := writtenAt[name]
			isRead = isRead || isCopy
			if isCopy && pod.CreationTimestamp.Time.Before(at) && !slices.Contains(older, pod.Name) {
				older = append(older, pod.Name)
			}
		}
	}
	switch {
	case len(older) > 0:
		return s.awaited(rotation.Rotation, "these pods are from before the change: "+someOf(older),
			"delete them, or set the annotation "+hypershift.RestartAnnotation+" of the HostedCluster to a new value"), nil
	case !isRead && !hypershift.OnNodes(reference.Path):
		return unverified("no pod mounts the copy itself, so gitsync cannot see when it takes effect; " + checkByHand), nil
	}
	return done, nil
}

// encryptionStage says whether etcd still needs an earlier AES key.
func (s *step) encryptionStage(reference hypershift.Reference) state.Stage {
	switch encrypted, known := hypershift.IsEncryptedWith(s.cluster, s.source(reference.Kind, reference.Name)); {
	case encrypted:
		return done
	case known:
		return pending("etcd needs the old key until status.secretEncryption.activeKey shows the new one")
	case hypershift.TracksEtcdKey(s.cluster):
		return unverified("the operator names this key, but reports no encryption of etcd with it; rotate once more")
	}
	return unverified("this operator does not report which key etcd is encrypted with; " +
		"keep the old one as backupKey until every encrypted object has been written again, and then revoke it on " +
		"your own judgement, or rotate once more on a release that reports it")
}

// dataWrittenAt errs towards the present, which proves nothing.
func (s *step) dataWrittenAt(object tree.Map) time.Time {
	if at, known := ownership.DataWrittenAt(object); known {
		return at
	}
	return s.now
}

// runningPods lists the control plane's pods that have not ended.
func (s *step) runningPods(ctx context.Context, selector string) ([]corev1.Pod, error) {
	pods, err := s.live.Pods(ctx, s.namespace, selector)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}), err
}

// sourcesOf names the Secrets, or the ConfigMaps, that a pod has as files or in its environment.
func sourcesOf(pod corev1.Pod, kind string) []string {
	names := map[string][]string{}
	add := func(kind, name string) { names[kind] = append(names[kind], name) }
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Secret != nil:
			add(hypershift.Secret, volume.Secret.SecretName)
		case volume.ConfigMap != nil:
			add(hypershift.ConfigMap, volume.ConfigMap.Name)
		case volume.Projected != nil:
			for _, part := range volume.Projected.Sources {
				if part.Secret != nil {
					add(hypershift.Secret, part.Secret.Name)
				} else if part.ConfigMap != nil {
					add(hypershift.ConfigMap, part.ConfigMap.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				add(hypershift.Secret, from.SecretKeyRef.Name)
			} else if from != nil && from.ConfigMapKeyRef != nil {
				add(hypershift.ConfigMap, from.ConfigMapKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				add(hypershift.Secret, from.SecretRef.Name)
			} else if from.ConfigMapRef != nil {
				add(hypershift.ConfigMap, from.ConfigMapRef.Name)
			}
		}
	}
	return names[kind]
}

// someOf lists the first few of some names.
func someOf(names []string) string {
	const shown = 3
	slices.Sort(names)
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
