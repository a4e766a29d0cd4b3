package draft

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/predict"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Object is one object in each state that planning compares.
type Object struct {
	ID fleet.ID
	// Git and Live are nil where the object does not exist.
	Git, Live *fleet.Object
	Entry     state.Entry

	// The object as it is, after a plain apply of Git, and once gitsync is done. Each has its defaults filled in,
	// and is nil where the object does not exist. What Git does not have stays as it is: deletion is a stage apart.
	Before, Plain, Target tree.Map
	// Declared is what the object is to be: Git's content, changed by any alias or kept field.
	// Config is what is sent for that, which leaves room for the operator and for ignored fields.
	Declared, Config tree.Map
	// GitDigest and DeclaredDigest are what the inventory remembers of Git's content and of Declared.
	GitDigest, DeclaredDigest string
	// Owners parses the live object's managed fields, at most once.
	Owners func() *ownership.Owners

	// UsesSchema is set if one of the states above took its defaults from the kind's schema, or would have.
	UsesSchema bool
	// Postponed is set if a part of Git's change is left for a later pass.
	Postponed bool
	// KeptHandEdits are the fields that stay as a person has set them, for as long as the brake is on.
	KeptHandEdits []tree.Path
	// AliasFor is a cluster for which this source holds other content than Git gives it, or the zero ID.
	AliasFor fleet.ID
	// Drifted is set if Git has not changed the object since it was applied, so that any difference is drift.
	Drifted bool
	// OutOfScope is set if this pass leaves the object alone.
	OutOfScope bool
	// LeftDrifted is set if it is out of scope and has drift that the profile does not ignore.
	LeftDrifted bool
	// SharedNamespace is set for a Namespace that is out of scope because another instance manages it.
	SharedNamespace bool
}

// A Side gives each object's content in one state of the world, such as before the change or after it.
type Side func(fleet.ID) tree.Map

// Before is the Side on which nothing has been written.
func (d *Draft) Before(id fleet.ID) tree.Map { return d.Object(id).Before }

// Plain is the Side on which Git has been applied as it stands.
func (d *Draft) Plain(id fleet.ID) tree.Map { return d.Object(id).Plain }

// Target is the Side on which gitsync is done.
func (d *Draft) Target(id fleet.ID) tree.Map { return d.Object(id).Target }

// With returns a Side on which one object has other content.
func (s Side) With(replaced fleet.ID, content tree.Map) Side {
	return func(id fleet.ID) tree.Map {
		if id == replaced {
			return content
		}
		return s(id)
	}
}

// Differs reports whether a plain apply would change the object.
func (o *Object) Differs() bool {
	created := o.Before == nil && o.Plain != nil
	return created || !tree.Equal(o.Before, o.Plain)
}

// Changes reports whether gitsync changes the object.
func (o *Object) Changes() bool { return !tree.Equal(o.Before, o.Target) }

// Committed reports whether Git has changed the object since it was last applied whole.
func (o *Object) Committed() bool { return o.Git != nil && o.GitDigest != o.Entry.Declared }

// Pending reports whether the object is news to the cluster or to the inventory.
func (o *Object) Pending() bool {
	if o.OutOfScope || o.Declared == nil {
		return false
	}
	return o.Changes() || o.Committed() || o.DeclaredDigest != o.Entry.Applied
}

// HasStaleWrite reports whether the object differs from the given content in a value that gitsync itself wrote.
// That is no drift, whatever the inventory says: the record of that write was lost, or the object was restored.
func (o *Object) HasStaleWrite(wanted tree.Map) bool {
	if o.Before == nil {
		return false
	}
	return slices.ContainsFunc(tree.Diff(o.Before, wanted, tree.Everywhere), func(delta tree.Delta) bool {
		return delta.Before != nil && o.Owners().OnlyWeSet(delta.Path)
	})
}

// Managed reports whether the inventory lists the object.
func (o *Object) Managed() bool { return o.Entry.APIVersion != "" }

// OtherInstance returns the name of another gitsync instance that manages the live object, or "".
func (d *Draft) OtherInstance(object *Object) string {
	if d.Observed.IsOurs(object.Before) {
		return ""
	}
	return state.InstanceOf(object.Before)
}

// References returns the sources that a HostedCluster or NodePool names, live and then in Git.
func (o *Object) References() []fleet.ID {
	var sources []fleet.ID
	for _, object := range []*fleet.Object{o.Live, o.Git} {
		if object != nil {
			sources = append(sources, object.References()...)
		}
	}
	return sources
}

// NewlyNamed returns the sources that a HostedCluster or NodePool begins to name.
func (o *Object) NewlyNamed() []fleet.ID {
	if !o.ID.IsCluster() && !o.ID.IsPool() {
		return nil
	}
	var sources []fleet.ID
	for _, reference := range hypershift.References(o.Target) {
		if hypershift.NameAt(o.Before, reference.Path) != reference.Name {
			sources = append(sources, fleet.NewID(reference.Kind, o.ID.Namespace, reference.Name))
		}
	}
	return sources
}

// Problem returns a problem located at one of the object's fields.
func (o *Object) Problem(severity fleet.Severity, code, path, format string, arguments ...any) fleet.Problem {
	origin := cmp.Or(o.Git, &fleet.Object{ID: o.ID})
	return origin.Problem(severity, code, path, fmt.Sprintf(format, arguments...))
}

// Object returns an object of the draft. Any other is worked out from Git and the observation, and not remembered.
func (d *Draft) Object(id fleet.ID) *Object {
	if object := d.Objects[id]; object != nil {
		return object
	}
	seen := d.Observed
	object := &Object{ID: id, Git: d.Git.Objects[id], Live: seen.Objects[id], Entry: seen.Inventory.Entry(id)}
	if object.Live != nil {
		object.Before = object.Live.Content
	}
	if seen.Unknown.FieldOwners {
		object.Before = d.asServerWouldHave(object)
	}
	before, respellable := object.Before, object.Entry.Respellable
	object.Owners = sync.OnceValue(func() *ownership.Owners { return ownersOf(before, respellable) })
	object.Plain, object.Target = before, before
	if object.Git == nil {
		return object
	}
	if !seen.Unknown.History {
		object.GitDigest = seen.Key.Digest(tree.JSON(object.Git.Content))
	}
	d.declare(object, object.Git.Content)
	object.Plain = object.Target
	return object
}

// asServerWouldHave completes an object from a revision with what the server and the operator are sure to have added.
func (d *Draft) asServerWouldHave(object *Object) tree.Map {
	if object.Before == nil {
		return nil
	}
	object.UsesSchema = hasSchema(object.ID)
	completed := d.withDefaults(object.ID, object.Before)
	if !object.ID.IsPool() || object.Git == nil {
		return completed
	}
	for _, path := range hypershift.StickyAnnotations {
		// The operator has set it on the live pool, so declaring it changes nothing.
		if value := tree.Get(object.Git.Content, path...); value != nil && tree.Get(completed, path...) == nil {
			completed = tree.With(completed, value, path...)
		}
	}
	return completed
}

// Declare sets what an object is to be, in place of Git's content.
func (d *Draft) Declare(id fleet.ID, declared tree.Map) {
	d.Edit(id, func(object *Object) { d.declare(object, declared) })
}

// Edit replaces an object with an edited copy.
func (d *Draft) Edit(id fleet.ID, edit func(*Object)) {
	object := *d.Object(id)
	edit(&object)
	d.Objects[id] = &object
}

func (d *Draft) declare(object *Object, declared tree.Map) {
	object.Declared, object.Config = declared, d.configFor(object, declared)
	object.Target = d.Applied(object, object.Config)
	isUntouched := object.Before != nil && tree.Equal(object.Target, object.Before)
	mayBeRespelled := hasSchema(object.ID) && object.Before != nil && !d.Observed.Unknown.FieldOwners
	if mayBeRespelled && !isUntouched {
		if config := inLiveSpelling(object); !tree.Same(config, object.Config) {
			object.Config, object.Target = config, d.Applied(object, config)
			isUntouched = tree.Equal(object.Target, object.Before)
		}
	}
	object.UsesSchema = object.UsesSchema || hasSchema(object.ID) && !isUntouched
}

// configFor returns what to send so that the object becomes as declared, and the operator has nothing to put back.
func (d *Draft) configFor(object *Object, declared tree.Map) tree.Map {
	if d.Observed.Unknown.FieldOwners {
		// There is no telling what the operator filled in, but it would fill in the same again.
		return hypershift.Accommodate(declared, nil, nil, nil)
	}
	var last hypershift.Declared
	if record := d.Observed.Records[object.ID]; record != nil {
		last = record.Declared
	}
	config := d.withoutIgnored(object, hypershift.Accommodate(declared, object.Before, last, object.Owners()))
	config = withoutMakersKeys(object, config, d.makersKeys(object))
	return tree.With(config, d.Observed.Instance, "metadata", "labels", state.InstanceLabel)
}

// Applied predicts what a server-side apply of config makes of the object.
func (d *Draft) Applied(object *Object, config tree.Map) tree.Map {
	if object.Before == nil || d.Observed.Unknown.FieldOwners {
		return d.withDefaults(object.ID, config)
	}
	result := predict.Apply{
		ID: object.ID, Live: object.Before, Config: config, Owners: object.Owners,
		Committed: object.Committed(), Ignored: d.ignoredPaths(object), MakersKeys: d.makersKeys(object),
	}.Result()
	if tree.Equal(result, object.Before) {
		return object.Before
	}
	return d.withDefaults(object.ID, result)
}

func hasSchema(id fleet.ID) bool { return id.IsCluster() || id.IsPool() }

func (d *Draft) withDefaults(id fleet.ID, content tree.Map) tree.Map {
	if loaded := d.Observed.Schemas[id.Kind].Schema; loaded != nil && hasSchema(id) {
		return loaded.Default(content)
	}
	return hypershift.Default(content)
}

// KindsUsingSchemas returns the kinds whose schema bears on the draft.
func (d *Draft) KindsUsingSchemas() []string {
	var kinds []string
	for id, object := range d.Objects {
		if object.UsesSchema && !slices.Contains(kinds, id.Kind) {
			kinds = append(kinds, id.Kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

// Upgrades reports whether the object is a HostedCluster whose control plane the change moves to another release.
func (o *Object) Upgrades() bool {
	return o.ID.IsCluster() && o.Before != nil && o.Target != nil &&
		hypershift.ControlPlaneOf(o.Before) != hypershift.ControlPlaneOf(o.Target)
}

// EtcdKeyOf returns the inventory's note of the clusters that have had an object, or what it makes, as an etcd key.
func (d *Draft) EtcdKeyOf(object *Object) string {
	clusters := strings.Fields(object.Entry.EtcdKeyOf)
	for _, user := range d.Users(object.ID) {
		for _, name := range append(hypershift.AESKeySecrets(d.Before(user)), hypershift.AESKeySecrets(d.Target(user))...) {
			key := fleet.NewID(hypershift.Secret, user.Namespace, name)
			if key == object.ID || slices.Contains(object.Makes(), key) {
				clusters = append(clusters, user.Name)
			}
		}
	}
	slices.Sort(clusters)
	return strings.Join(slices.Compact(clusters), " ")
}

// HaveHadKey returns, in order, the live clusters that the inventory knows to have had a Secret as an etcd key.
func (d *Draft) HaveHadKey(secret fleet.ID) (clusters []fleet.ID) {
	for _, id := range append([]fleet.ID{secret}, d.MakersOf(secret)...) {
		for name := range strings.FieldsSeq(d.Observed.Inventory.Entry(id).EtcdKeyOf) {
			if cluster := fleet.NewID(hypershift.HostedCluster, secret.Namespace, name); d.Observed.Objects[cluster] != nil {
				clusters = append(clusters, cluster)
			}
		}
	}
	slices.SortFunc(clusters, fleet.ID.Compare)
	return slices.Compact(clusters)
}
