package sim

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

const memoryNamespace = "clusters"

// memoryServer is a stand-in for the API server: versions, generations, finalizers, and a manager for each field.
// As in a CRD without a schema, a list is one value.
type memoryServer struct {
	contents objects
	// cached holds the same objects as gitsync's cache would.
	cached  map[fleet.ID]*fleet.Object
	owners  map[ref]owners
	version int
	// listener is that of the present leader.
	listener func(fleet.ID)
	// planes holds the control-plane namespaces.
	planes *standin.Memory
	// reports is what gitsync reads in the versionReport.
	reports []hypershift.VersionReport
}

func newMemoryServer() memoryServer {
	return memoryServer{
		contents: objects{}, cached: map[fleet.ID]*fleet.Object{}, owners: map[ref]owners{},
		planes: standin.NewMemory(func() time.Time { return beginning }),
	}
}

func (s *memoryServer) clone() memoryServer {
	return memoryServer{maps.Clone(s.contents), maps.Clone(s.cached), maps.Clone(s.owners), s.version, nil, s.planes.Clone(), s.reports}
}

func idOf(object ref) fleet.ID {
	id := fleet.NewID(object.kind, memoryNamespace, object.name)
	if object.kind == "ExternalSecret" {
		id.Group = "external-secrets.io"
	}
	return id
}

func refOf(id fleet.ID) ref { return ref{id.Kind, id.Name} }

func (s *memoryServer) fleetNamespace() string        { return memoryNamespace }
func (s *memoryServer) live() objects                 { return s.contents }
func (s *memoryServer) changes() int                  { return s.version }
func (s *memoryServer) controlPlanes() standin.Server { return s.planes }

func isDeleting(object tree.Map) bool {
	return tree.Get(object, "metadata", "deletionTimestamp") != nil
}

// stamped returns the content with the metadata that the server would give it.
func (s *memoryServer) stamped(object ref, content tree.Map, managers owners) tree.Map {
	old, version := s.contents[object], strconv.Itoa(s.version+1)
	metadata := maps.Clone(tree.Object(content, "metadata"))
	metadata["resourceVersion"], metadata["managedFields"] = version, managers.text(tree.String(content, "apiVersion"))
	if old == nil {
		metadata["uid"] = "uid-" + version
	}
	if !tree.Equal(old["spec"], content["spec"]) {
		metadata["generation"] = tree.Int(old, "metadata", "generation") + 1
	}
	return tree.With(content, metadata, "metadata")
}

// store keeps an object, unless it is being deleted and has no finalizer.
func (s *memoryServer) store(object ref, content tree.Map, managers owners) {
	s.version++
	if s.listener != nil {
		s.listener(idOf(object))
	}
	if isDeleting(content) && tree.Get(content, "metadata", "finalizers") == nil {
		delete(s.contents, object)
		delete(s.cached, idOf(object))
		delete(s.owners, object)
		return
	}
	s.contents[object], s.cached[idOf(object)], s.owners[object] = content, fleet.NewObject(content), managers
}

// rewrite stores an edit that changes no field with a manager.
func (s *memoryServer) rewrite(object ref, content tree.Map) {
	s.store(object, tree.With(content, strconv.Itoa(s.version+1), "metadata", "resourceVersion"), s.owners[object])
}

func (s *memoryServer) setStatus(object ref, status tree.Map) {
	s.rewrite(object, tree.With(s.contents[object], status, "status"))
}

// put is for the versionReport, which gitsync's cache does not have.
func (s *memoryServer) put(object ref, content tree.Map) {
	s.contents[object], s.reports = content, []hypershift.VersionReport{hypershift.ReadVersionReport(content)}
}

func (s *memoryServer) remove(object ref) {
	if content := s.contents[object]; content != nil {
		s.rewrite(object, tree.With(content, "2030-01-01T00:00:00Z", "metadata", "deletionTimestamp"))
	}
}

func (s *memoryServer) patch(object ref, manager string, patch tree.Map) {
	content, managers := s.patched(object, manager, patch)
	s.store(object, content, managers)
}

// patched returns the result of a JSON merge patch. Whoever changes a field becomes its only manager.
func (s *memoryServer) patched(object ref, manager string, patch tree.Map) (tree.Map, owners) {
	content, managers := s.contents[object], s.owners[object]
	eachField(patch, nil, func(path []string, value any) {
		if tree.Equal(tree.Get(content, path...), value) {
			return
		}
		field := strings.Join(path, separator)
		managers = managers.without(field)
		if value == nil {
			content = tree.Without(content, path...)
		} else {
			content, managers = tree.With(content, value, path...), managers.with(manager, field)
		}
	})
	return s.stamped(object, content, managers), managers
}

// applied returns the result of gitsync's forced server-side apply, after it has claimed some fields.
func (s *memoryServer) applied(object ref, config tree.Map, claims []tree.Path) (tree.Map, owners) {
	content, managers := s.contents[object], s.owners[object]
	if content == nil {
		content = config
	}
	for _, claim := range claims {
		eachField(tree.Get(content, claim...), claim, func(path []string, _ any) {
			field := strings.Join(path, separator)
			managers = managers.without(field).with(applier, field)
		})
	}
	var declared []string
	eachField(config, nil, func(path []string, value any) {
		isName := path[0] == "metadata" && len(path) == 2
		if isName || path[0] == "apiVersion" || path[0] == "kind" {
			return
		}
		field := strings.Join(path, separator)
		declared = append(declared, field)
		if !tree.Equal(tree.Get(content, path...), value) {
			content, managers = tree.With(content, value, path...), managers.without(field)
		}
	})
	slices.Sort(declared)
	before := managers[applier]
	managers = managers.replaced(applier, declared)
	for _, field := range before {
		if !managers.has(field) {
			content = tree.Without(content, strings.Split(field, separator)...)
		}
	}
	return s.stamped(object, content, managers), managers
}

// eachField visits every value that is no map, or is an empty one. The path is valid only during the call.
func eachField(node any, path []string, visit func(path []string, value any)) {
	members, isMap := node.(tree.Map)
	if !isMap || len(members) == 0 {
		visit(path, node)
		return
	}
	path = append(make([]string, 0, len(path)+1), path...)
	for key, member := range members {
		eachField(member, append(path, key), visit)
	}
}

const (
	separator = "\x00"
	// applier is gitsync when it applies. When it patches, it is another manager of the same name.
	applier = "gitsync (apply)"
)

// owners holds the sorted fields of each manager of one object. It is immutable.
type owners map[string][]string

func (o owners) has(field string) bool {
	for _, fields := range o {
		if slices.Contains(fields, field) {
			return true
		}
	}
	return false
}

func (o owners) replaced(manager string, fields []string) owners {
	next := make(owners, len(o)+1)
	maps.Copy(next, o)
	next[manager] = fields
	if len(fields) == 0 {
		delete(next, manager)
	}
	return next
}

func (o owners) with(manager, field string) owners {
	i, _ := slices.BinarySearch(o[manager], field)
	return o.replaced(manager, slices.Insert(slices.Clone(o[manager]), i, field))
}

func (o owners) without(field string) owners {
	for manager, fields := range o {
		if i := slices.Index(fields, field); i >= 0 {
			o = o.replaced(manager, slices.Delete(slices.Clone(fields), i, i+1))
		}
	}
	return o
}

// managedFieldsEntries remembers the text of each entry, since there are few and JSON is slow.
var managedFieldsEntries sync.Map

// text returns metadata.managedFields as the text that gitsync's cache keeps.
func (o owners) text(apiVersion string) string {
	var entries []string
	for _, manager := range slices.Sorted(maps.Keys(o)) {
		key := apiVersion + manager + strings.Join(o[manager], "\n")
		entry, known := managedFieldsEntries.Load(key)
		if !known {
			entry = managedFieldsEntry(apiVersion, manager, o[manager])
			managedFieldsEntries.Store(key, entry)
		}
		entries = append(entries, entry.(string))
	}
	return "[" + strings.Join(entries, ",") + "]"
}

func managedFieldsEntry(apiVersion, manager string, fields []string) string {
	set, operation := tree.Map{}, "Update"
	for _, field := range fields {
		prefixed := "f:" + strings.ReplaceAll(field, separator, separator+"f:")
		set = tree.With(set, tree.Map{}, strings.Split(prefixed, separator)...)
	}
	if manager == applier {
		manager, operation = "gitsync", "Apply"
	}
	return tree.JSON(tree.Map{
		"manager": manager, "operation": operation, "apiVersion": apiVersion, "fieldsType": "FieldsV1", "fieldsV1": set,
	})
}
