package live

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// OperatorFeed follows what the HyperShift operator says of its own version.
type OperatorFeed struct {
	cluster *Cluster
	// starting is locked while the feed is started, and guards started.
	starting sync.Mutex
	started  bool

	mutex       sync.Mutex
	byNamespace map[string]hypershift.VersionReport
	listeners   []func()
}

// Watch starts the feed, unless it runs already.
func (o *OperatorFeed) Watch(ctx context.Context) error {
	o.starting.Lock()
	defer o.starting.Unlock()
	if o.started {
		return nil
	}
	err := o.cluster.start(ctx, &feed{
		resource: configMaps, listSelector: hypershift.VersionSelector, watchSelector: hypershift.VersionSelector,
		put: func(object *unstructured.Unstructured) {
			o.change(func(reports map[string]hypershift.VersionReport) { takeReport(reports, object) })
		},
		remove: func(object *unstructured.Unstructured) {
			// An operator writes a deleted report again within moments, and is no other meanwhile.
			// So the last one stays, and only a leftover beside it goes.
			o.change(func(reports map[string]hypershift.VersionReport) {
				if object.GetName() == hypershift.VersionConfigMap && len(reports) > 1 {
					delete(reports, object.GetNamespace())
				}
			})
		},
		replace: func(objects []*unstructured.Unstructured, _ int64) bool {
			o.change(func(reports map[string]hypershift.VersionReport) {
				clear(reports)
				for _, object := range objects {
					takeReport(reports, object)
				}
			})
			return true
		},
	})
	o.started = err == nil
	return err
}

func takeReport(reports map[string]hypershift.VersionReport, object *unstructured.Unstructured) {
	if object.GetName() == hypershift.VersionConfigMap {
		reports[object.GetNamespace()] = hypershift.ReadVersionReport(object.Object)
	}
}

func (o *OperatorFeed) change(edit func(map[string]hypershift.VersionReport)) {
	o.mutex.Lock()
	next := map[string]hypershift.VersionReport{}
	maps.Copy(next, o.byNamespace)
	edit(next)
	changed, listeners := !maps.Equal(next, o.byNamespace), o.listeners
	o.byNamespace = next
	o.mutex.Unlock()
	for _, listener := range listeners {
		if changed {
			listener()
		}
	}
}

// OnChange has listener called, outside any lock, whenever the reports change. It must not block.
func (o *OperatorFeed) OnChange(listener func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.listeners = append(o.listeners, listener)
}

// Reports returns what the operator says. There is none if no operator has ever run.
func (o *OperatorFeed) Reports() []hypershift.VersionReport {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return slices.Collect(maps.Values(o.byNamespace))
}
