package sim

import (
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// modelServer is the standin.Server of a simulation. The fleet's namespace goes through the backend, which has to know
// of every write there. All others belong to the model.
type modelServer struct{ managementCluster }

func refIn(object tree.Map) ref {
	return ref{tree.String(object, "kind"), tree.String(object, "metadata", "name")}
}

func (s modelServer) isInFleet(object tree.Map) bool {
	return tree.String(object, "metadata", "namespace") == s.fleetNamespace()
}

func (s modelServer) Get(kind, namespace, name string) tree.Map {
	if namespace != s.fleetNamespace() {
		return s.controlPlanes().Get(kind, namespace, name)
	}
	return s.live()[ref{kind, name}]
}

func (s modelServer) List(kind, namespace string) (found []tree.Map) {
	if namespace != s.fleetNamespace() {
		return s.controlPlanes().List(kind, namespace)
	}
	for _, object := range sorted(s.live(), kind) {
		found = append(found, s.live()[object])
	}
	return found
}

func (s modelServer) Version(namespace string) int {
	if namespace != s.fleetNamespace() {
		return s.controlPlanes().Version(namespace)
	}
	return s.changes()
}

func (s modelServer) Write(old, wanted tree.Map) bool {
	switch {
	case !s.isInFleet(wanted):
		return s.controlPlanes().Write(old, wanted)
	case old == nil:
		s.put(refIn(wanted), wanted)
	default:
		s.patch(refIn(wanted), standin.FieldManager, mergePatch(old, wanted))
	}
	return true
}

func (s modelServer) WriteStatus(wanted tree.Map) bool {
	if !s.isInFleet(wanted) {
		return s.controlPlanes().WriteStatus(wanted)
	}
	s.setStatus(refIn(wanted), tree.Object(wanted, "status"))
	return true
}

func (s modelServer) Delete(object tree.Map) {
	if s.isInFleet(object) {
		s.remove(refIn(object))
	} else {
		s.controlPlanes().Delete(object)
	}
}

func mergePatch(old, wanted tree.Map) tree.Map {
	patch := tree.Map{}
	for _, key := range tree.Keys(old, wanted) {
		switch {
		case tree.Equal(old[key], wanted[key]):
		case tree.Object(old, key) != nil && tree.Object(wanted, key) != nil:
			patch[key] = mergePatch(tree.Object(old, key), tree.Object(wanted, key))
		default:
			patch[key] = wanted[key]
		}
	}
	return patch
}
