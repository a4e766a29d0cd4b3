package kube_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// subject is one Service on a real API server. That kind has defaults and a status, and needs no CRD.
type subject struct {
	*testing.T
	writer   *kube.Writer
	id       fleet.ID
	resource dynamic.ResourceInterface
}

var color = tree.Path{"metadata", "labels", "color"}

func (s subject) config(value string) tree.Map {
	return tree.With(tree.Map{
		"apiVersion": "v1", "kind": "Service", "metadata": tree.Map{"namespace": s.id.Namespace, "name": s.id.Name},
		"spec": tree.Map{"clusterIP": "None"},
	}, value, color...)
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// read returns what the server has, or nil.
func (s subject) read() *fleet.Object {
	object, err := s.resource.Get(s.Context(), s.id.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.must(err)
	return fleet.NewObject(object.Object)
}

func (s subject) createByHand() *fleet.Object {
	object := &unstructured.Unstructured{Object: s.config("red")}
	_, err := s.resource.Create(s.Context(), object, metav1.CreateOptions{FieldManager: "kubectl"})
	s.must(err)
	return s.read()
}

func (s subject) patchByHand(patch string, subresource ...string) error {
	options := metav1.PatchOptions{FieldManager: "kubectl"}
	_, err := s.resource.Patch(s.Context(), s.id.Name, types.MergePatchType, []byte(patch), options, subresource...)
	return err
}

func (s subject) editByHand() { s.must(s.patchByHand(`{"metadata": {"labels": {"foreign": "yes"}}}`)) }

func (s subject) deleteByHand() {
	s.must(s.resource.Delete(s.Context(), s.id.Name, metav1.DeleteOptions{}))
}

func (s subject) report(count int) error {
	return s.patchByHand(fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Ready",
		"message": "%d", "lastTransitionTime": "2027-01-01T00:00:00Z"}]}}`, count), "status")
}

func (s subject) apply(request kube.Request, value string) (kube.Result, error) {
	request.ID, request.Config = s.id, s.config(value)
	return s.writer.Apply(s.Context(), request)
}

func (s subject) wantColor(want string) {
	s.Helper()
	if got := tree.String(s.read().Content, color...); got != want {
		s.Errorf("the color is %q, want %q", got, want)
	}
}

// wantRefused checks that a write fails with the given error, and leaves the server as it was.
func (s subject) wantRefused(want error, write func() error) {
	s.Helper()
	before := s.read()
	if err := write(); !errors.Is(err, want) {
		s.Errorf("got %v, want %v", err, want)
	}
	if after := s.read(); tree.JSON(before) != tree.JSON(after) {
		s.Errorf("the object went from %s to %s", tree.JSON(before), tree.JSON(after))
	}
}

// writes holds each way to write an object that was judged. All but delete make it blue.
var writes = map[string]func(subject, *fleet.Object) error{
	"apply": func(s subject, judged *fleet.Object) error {
		_, err := s.apply(kube.Request{Live: judged}, "blue")
		return err
	},
	"apply with a claim": func(s subject, judged *fleet.Object) error {
		_, err := s.apply(kube.Request{Live: judged, Claims: []tree.Path{color}}, "blue")
		return err
	},
	"patch": func(s subject, judged *fleet.Object) error {
		_, err := s.writer.Patch(s.Context(), judged, tree.With(nil, "blue", color...))
		return err
	},
	"delete": func(s subject, judged *fleet.Object) error { return s.writer.Delete(s.Context(), judged) },
}

func TestWriter(t *testing.T) {
	cluster, err := live.Connect(t.Context(), testenv.NewAPIServer(t).Config, "test", "gitsync")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	writer, count := kube.NewWriter(cluster), 0
	run := func(promise string, test func(subject)) {
		count++
		id := fleet.NewID("Service", "default", fmt.Sprint("subject-", count))
		t.Run(promise, func(t *testing.T) {
			resource, err := cluster.Client(id, "v1")
			s := subject{t, writer, id, resource}
			s.must(err)
			test(s)
		})
	}

	run("a new object is created", func(s subject) {
		s.must(writes["apply"](s, nil))
		s.wantColor("blue")
	})
	run("a creation fails if the object has appeared", func(s subject) {
		s.createByHand()
		s.wantRefused(kube.ErrChanged, func() error { return writes["apply"](s, nil) })
	})
	for verb, write := range writes {
		for what, interfere := range map[string]func(subject){
			"an edit":                   subject.editByHand,
			"a deletion and recreation": func(s subject) { s.deleteByHand(); s.createByHand() },
			"a deletion":                subject.deleteByHand,
		} {
			run(verb+" writes nothing after "+what, func(s subject) {
				judged, want := s.createByHand(), kube.ErrChanged
				interfere(s)
				if verb == "delete" && s.read() == nil {
					want = nil // What is gone already counts as deleted.
				}
				s.wantRefused(want, func() error { return write(s, judged) })
			})
		}
		run(verb+" is not starved by a busy status", func(s subject) {
			judged := s.createByHand()
			defer s.keepReporting()()
			s.must(write(s, judged))
			if verb != "delete" {
				s.wantColor("blue")
			} else if s.read() != nil {
				s.Error("the object is still there")
			}
		})
	}
	run("an edit between the dry run and the apply stops the write", func(s subject) {
		inspect := func(_, _ tree.Map) error { s.editByHand(); return nil }
		_, err := s.apply(kube.Request{Live: s.createByHand(), Inspect: inspect}, "blue")
		if !errors.Is(err, kube.ErrChanged) {
			s.Errorf("got %v, want ErrChanged", err)
		}
		s.wantColor("red")
	})
	run("Inspect sees the server's result, and can stop the write", func(s subject) {
		judged, refusal := s.createByHand(), errors.New("refused")
		inspect := func(before, result tree.Map) error {
			got := fmt.Sprint(tree.Get(before, color...), " ", tree.Get(result, color...), " ", tree.Get(result,
				"spec", "type"))
			if want := "red blue ClusterIP"; got != want {
				s.Errorf("Inspect saw %q, want %q", got, want)
			}
			return refusal
		}
		s.wantRefused(refusal, func() error {
			_, err := s.apply(kube.Request{Live: judged, Inspect: inspect}, "blue")
			return err
		})
	})
	run("an apply that changes only ownership is made", func(s subject) {
		result, err := s.apply(kube.Request{Live: s.createByHand()}, "red")
		s.must(err)
		if ours := ownership.Of(s.read().Content).Ours(color); result.Changed || !ours {
			s.Errorf("changed: %t, ours: %t; want the field owned and unchanged", result.Changed, ours)
		}
	})
	run("a foreign field goes only if it is claimed", func(s subject) {
		s.createByHand()
		s.editByHand()
		foreign := tree.Path{"metadata", "labels", "foreign"}
		for _, claims := range [][]tree.Path{nil, {foreign}} {
			_, err := s.apply(kube.Request{Live: s.read(), Claims: claims}, "blue")
			s.must(err)
			if stays := tree.Get(s.read().Content, foreign...) != nil; stays != (claims == nil) {
				s.Errorf("with the claims %v, the field stays: %t", claims, stays)
			}
		}
	})
}

// keepReporting changes the status at once, and then up to twenty times a second until stop is called.
func (s subject) keepReporting() (stop func()) {
	s.must(s.report(0))
	var reporter sync.WaitGroup
	done := make(chan struct{})
	reporter.Go(func() {
		for count := 1; ; count++ {
			if err := s.report(count); err != nil && !apierrors.IsNotFound(err) {
				s.Error(err)
			}
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() { close(done); reporter.Wait() }
}
