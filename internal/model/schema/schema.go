// Package schema defaults and validates HostedClusters and NodePools as the API server would, without one.
//
// A CRD is decoded when it is first needed, and its CEL rules are compiled only to validate a change.
package schema

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/utils/lru"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// ErrNotFound says that there is no CRD for a kind.
var ErrNotFound = errors.New("no CRD")

// CRDName returns the name of the CRD for HostedCluster or NodePool.
func CRDName(kind string) string {
	return strings.ToLower(kind) + "s." + hypershift.Group
}

// Schema is the v1beta1 schema of one kind.
type Schema struct {
	shape     *structural.Structural
	validator func() (validation.SchemaValidator, error)
	rules     func() *cel.Validator
	// accepted holds the fingerprints of the edits that had no fault.
	accepted *lru.Cache
}

// acceptedKept has room for an edit to every cluster and pool of the largest fleet.
const acceptedKept = 1 << 16

// loaded keeps schemas between plans, by the digest of their CRD.
var loaded = lru.New(8)

// For returns the schema of a kind in a feature set.
func For(kind string, crds []*fleet.CRD, featureSet string) (*Schema, error) {
	i := indexOf(kind, crds, featureSet)
	if i < 0 {
		return nil, ErrNotFound
	}
	key := kind + crds[i].Digest
	if cached, ok := loaded.Get(key); ok {
		return cached.(*Schema), nil
	}
	schema, err := load(crds[i])
	if err != nil {
		return nil, fmt.Errorf("the CRD in %s is not usable: %w", crds[i].File, err)
	}
	loaded.Add(key, schema)
	return schema, nil
}

// IsLoaded reports whether For would answer without decoding a CRD.
func IsLoaded(kind string, crds []*fleet.CRD, featureSet string) bool {
	i := indexOf(kind, crds, featureSet)
	if i < 0 {
		return true
	}
	_, isCached := loaded.Get(kind + crds[i].Digest)
	return isCached
}

func indexOf(kind string, crds []*fleet.CRD, featureSet string) int {
	return slices.IndexFunc(crds, func(crd *fleet.CRD) bool { return crd.Name == CRDName(kind) && crd.In(featureSet) })
}

func load(crd *fleet.CRD) (*Schema, error) {
	content, err := crd.Decode()
	if err != nil {
		return nil, err
	}
	versions := tree.List(content, "spec", "versions")
	i := slices.IndexFunc(versions, func(version any) bool {
		return hypershift.Group+"/"+tree.String(version, "name") == hypershift.APIVersion
	})
	if i < 0 {
		return nil, fmt.Errorf("it does not define %s", hypershift.APIVersion)
	}
	// gitsync never writes status, and compiling its rules would be wasted.
	definition := tree.With(tree.Object(versions[i], "schema", "openAPIV3Schema"), nil, "properties", "status")
	var versioned apiextensionsv1.JSONSchemaProps
	var properties apiextensions.JSONSchemaProps
	if err := utiljson.Unmarshal([]byte(tree.JSON(definition)), &versioned); err != nil {
		return nil, err
	}
	err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&versioned, &properties, nil)
	if err != nil {
		return nil, err
	}
	shape, err := structural.NewStructural(&properties)
	if err != nil {
		return nil, err
	}
	return &Schema{
		accepted: lru.New(acceptedKept),
		shape:    shape,
		validator: sync.OnceValues(func() (validation.SchemaValidator, error) {
			validator, _, err := validation.NewSchemaValidator(&properties)
			return validator, err
		}),
		rules: sync.OnceValue(func() *cel.Validator { return cel.NewValidator(shape, true, celconfig.PerCallLimit) }),
	}, nil
}

// Default returns the object with the CRD's defaults filled in.
func (s *Schema) Default(object tree.Map) tree.Map {
	spec, ok := s.shape.Properties["spec"]
	if !ok || object["spec"] == nil {
		return object
	}
	filled := runtime.DeepCopyJSONValue(object["spec"])
	defaulting.Default(filled, &spec)
	// A first apply holds one of these for every cluster and pool.
	return tree.With(object, tree.Share(filled), "spec")
}

// Fault is one reason for which the API server would refuse an object.
type Fault struct {
	Code, Path, Message string
}

// Validate checks a defaulted object, as an update of old unless that is nil.
// An edit that waits for its rollout is checked by every pass, so one that has passed is remembered.
func (s *Schema) Validate(object, old tree.Map) []Fault {
	edit := sha256.Sum256([]byte(tree.JSON([]any{withoutBookkeeping(object), withoutBookkeeping(old)})))
	if _, isKnown := s.accepted.Get(edit); isKnown {
		return nil
	}
	faults := s.validate(object, old)
	if len(faults) == 0 {
		s.accepted.Add(edit, true)
	}
	return faults
}

// withoutBookkeeping leaves out what changes with every report of status, and what no rule can read.
func withoutBookkeeping(object tree.Map) tree.Map {
	object = tree.With(object, nil, "status")
	return tree.With(tree.With(object, nil, "metadata", "managedFields"), nil, "metadata", "resourceVersion")
}

func (s *Schema) validate(object, old tree.Map) []Fault {
	object = runtime.DeepCopyJSON(tree.With(object, nil, "status"))
	var faults []Fault
	trackUnknown := structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	for _, path := range pruning.PruneWithOptions(object, s.shape, true, trackUnknown) {
		faults = append(faults, s.unknownField(tree.ParsePath(path)))
	}

	errs := s.check(object, tree.With(old, nil, "status"))
	var onCreate field.ErrorList
	if len(errs) > 0 && old != nil {
		onCreate = s.check(object, nil)
	}
	for _, err := range errs {
		fault := Fault{Code: code.InvalidField, Path: strings.TrimPrefix(err.Field, "<nil>")}
		detail := strings.TrimSuffix(strings.Join(strings.Fields(err.Detail), " "), ".")
		alsoOnCreate := slices.ContainsFunc(onCreate, func(other *field.Error) bool {
			return other.Error() == err.Error()
		})
		switch {
		case err.Type == field.ErrorTypeRequired && detail == "":
			fault.Message = "the field is required; set it"
		case old != nil && !alsoOnCreate:
			fault.Code = code.ImmutableField
			fault.Message = fmt.Sprintf("the API server would refuse this edit (%s); "+
				"undo it, or create a new %s under another name", detail, object["kind"])
		case detail == "":
			fault.Message = fmt.Sprintf("the API server would refuse this (%s); correct the value", err.Type)
		default:
			fault.Message = fmt.Sprintf("the API server would refuse this (%s); correct the value", detail)
		}
		faults = append(faults, fault)
	}
	return faults
}

func (s *Schema) check(object, old tree.Map) field.ErrorList {
	validator, err := s.validator()
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}
	var errs field.ErrorList
	var previous any
	var options []cel.Option
	if old == nil {
		errs = validation.ValidateCustomResource(nil, object, validator)
	} else {
		// Ratcheting excuses what was invalid before and has not changed.
		correlated := common.NewCorrelatedObject(object, old, &model.Structural{Structural: s.shape})
		ratcheting := validation.WithRatcheting(correlated)
		errs = validation.ValidateCustomResourceUpdate(nil, object, old, validator, ratcheting)
		previous, options = old, []cel.Option{cel.WithRatcheting(correlated)}
	}
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s.shape, object)...)

	// Like the server, run no rule on a value of the wrong shape.
	blocking := []field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong,
		field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}
	if slices.ContainsFunc(errs, func(err *field.Error) bool { return slices.Contains(blocking, err.Type) }) {
		return errs
	}
	const budget = celconfig.RuntimeCELCostBudget
	broken, _ := s.rules().Validate(context.Background(), nil, s.shape, object, previous, budget, options...)
	return append(errs, broken...)
}

func (s *Schema) unknownField(path tree.Path) Fault {
	parent, name := s.shape, path[len(path)-1]
	for _, element := range path[:len(path)-1] {
		if _, isIndex := tree.Index(element); isIndex && parent.Items != nil {
			parent = parent.Items
		} else if child, ok := parent.Properties[element]; ok {
			parent = &child
		}
	}
	known := slices.Collect(maps.Keys(parent.Properties))
	return Fault{code.UnknownField, path.String(),
		fmt.Sprintf("unknown field %q; %s", name, hypershift.RemedyForField(name, known))}
}
