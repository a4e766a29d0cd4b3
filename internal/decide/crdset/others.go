package crdset

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// This file keeps gitsync from undoing what others have done to a CRD.

// Installed is the metadata of a CRD in the cluster. The zero value stands for one that is not installed.
type Installed struct {
	Generation int64
	Labels     map[string]string
	// OwnerKinds holds the kinds of its owner references, and Managers the names of its field managers.
	OwnerKinds, Managers []string
}

// otherOwner returns the instance that manages the CRD, or "" if that is the given one or none.
func (i Installed) otherOwner(instance string) string {
	if owner := i.Labels[state.InstanceLabel]; owner != instance {
		return owner
	}
	return ""
}

// keeper names the controller that keeps the CRD as it wants it, and so would fight over it. Most have none.
func (i Installed) keeper() string {
	switch {
	case slices.Contains(i.OwnerKinds, "ClusterVersion") || slices.Contains(i.Managers, "cluster-version-operator"):
		return "OpenShift's cluster-version operator"
	case i.Labels["olm.managed"] == "true":
		return "the Operator Lifecycle Manager"
	case len(i.OwnerKinds) > 0:
		return "the " + i.OwnerKinds[0] + " that owns it"
	}
	return ""
}

// LeaveAlone returns a warning if another instance or a controller has the installed CRD, which must then be neither
// written nor deleted.
func LeaveAlone(name string, installed Installed, instance string) (warning fleet.Problem, leave bool) {
	warning = fleet.Problem{Severity: fleet.Warning, Object: ID(name).String()}
	if owner := installed.otherOwner(instance); owner != "" {
		warning.Code, warning.Message = code.OwnedByOtherInstance, fmt.Sprintf(
			"the gitsync instance %q manages this CRD, so it is left alone; set crds.source in one instance only", owner)
	} else if keeper := installed.keeper(); keeper != "" {
		warning.Code, warning.Message = code.CRDKeptByOther,
			keeper+" keeps this CRD, so it is left alone; remove it from crds.source to end this warning"
	}
	return warning, warning.Code != ""
}

// Overwrite is a write of a CRD that is installed.
type Overwrite struct {
	Source         *fleet.CRD
	Prepared, Live tree.Map
	Suspicion      Suspicion
}

// SetBack returns an error if the write would take the CRD back to an older release.
// The API server would then drop the lost fields from every object, and their next write would make that final.
func (o Overwrite) SetBack(waivers []fleet.Waiver) (problem fleet.Problem, refused bool) {
	const remedy = "if the operator was upgraded, bring crds.source up to its release"
	lost := lostFrom(o.Live, o.Prepared)
	// The schemas are the installer's alone when it has upgraded the operator and Git has not followed yet.
	isInstallers := slices.Contains(versionManagers(o.Live), hypershift.InstallerManager)
	wasUpgraded := o.Suspicion == Drifted && isInstallers && !sameAt(o.Prepared, o.Live, "spec", "versions")
	// A waiver is consent to what a commit does, and none to undoing a later upgrade.
	isWaived := o.Suspicion == Committed && slices.ContainsFunc(waivers, func(waiver fleet.Waiver) bool {
		return waiver.Code == code.CRDSetBack && waiver.Object.Matches(ID(o.Source.Name).String())
	})
	switch {
	case len(lost) > 0 && !isWaived:
		return inCRD(fleet.Error, code.CRDSetBack, o.Source, "it is not written, since the installed one would lose %s; %s",
			someOf(lost), remedy+", and if that release really drops them, waive this"), true
	case wasUpgraded:
		return inCRD(fleet.Error, code.CRDSetBack, o.Source,
			"it is not written, since HyperShift's installer has replaced it; %s", remedy), true
	}
	return fleet.Problem{}, false
}

// versionManagers names the field managers that have set a CRD's list of versions, schemas and all.
func versionManagers(crd tree.Map) (managers []string) {
	for _, entry := range tree.List(crd, "metadata", "managedFields") {
		if tree.Get(entry, "fieldsV1", "f:spec", "f:versions") != nil {
			managers = append(managers, tree.String(entry, "manager"))
		}
	}
	return managers
}

func someOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}

// lostFrom lists the served versions, fields and allowed values that one CRD has and the next does not.
func lostFrom(installed, next tree.Map) (lost []string) {
	successors := tree.List(next, "spec", "versions")
	for _, version := range tree.List(installed, "spec", "versions") {
		name := tree.String(version, "name")
		i := slices.IndexFunc(successors, func(other any) bool { return tree.String(other, "name") == name })
		switch {
		case tree.Get(version, "served") != true:
		case i < 0 || tree.Get(successors[i], "served") != true:
			lost = append(lost, "the version "+name)
		default:
			was := tree.Object(version, "schema", "openAPIV3Schema")
			is := tree.Object(successors[i], "schema", "openAPIV3Schema")
			lost = append(lost, lostFromSchema(nil, was, is)...)
		}
	}
	return lost
}

func lostFromSchema(at tree.Path, was, is tree.Map) (lost []string) {
	for _, name := range tree.Keys(tree.Object(was, "properties")) {
		if successor := tree.Object(is, "properties", name); successor != nil {
			lost = append(lost, lostFromSchema(at.Child(name), tree.Object(was, "properties", name), successor)...)
		} else if is["x-kubernetes-preserve-unknown-fields"] != true {
			lost = append(lost, at.Child(name).String())
		}
	}
	for _, members := range []string{"items", "additionalProperties"} {
		if schema := tree.Object(was, members); schema != nil {
			lost = append(lost, lostFromSchema(at, schema, tree.Object(is, members))...)
		}
	}
	for _, value := range tree.List(was, "enum") {
		isThis := func(other any) bool { return tree.Equal(value, other) }
		if allowed := tree.List(is, "enum"); len(allowed) > 0 && !slices.ContainsFunc(allowed, isThis) {
			lost = append(lost, fmt.Sprintf("the value %v of %s", value, at))
		}
	}
	return lost
}
