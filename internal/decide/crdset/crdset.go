// Package crdset makes every decision about CRDs: which ones a profile needs from a source, which of those need a look,
// what to apply for them, and whether those of a dropped platform may go. It does no I/O; package crdsync does.
//
// An installed CRD never loses its conversion settings, CA bundle or labels, and its storage version is never changed.
// Nor does it lose a field unasked. A CRD that another instance or a controller keeps is neither written nor deleted.
package crdset

import (
	"fmt"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Kind is the kind of a CRD itself.
const Kind = "CustomResourceDefinition"

// ID returns the ID of the CRD with this name.
func ID(name string) fleet.ID {
	return fleet.ID{Group: "apiextensions.k8s.io", Kind: Kind, Name: name}
}

// Action is what happens to a CRD.
type Action string

// The actions. They are spelled as in a plan.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is a difference between the profile and the cluster in one CRD.
type Change struct {
	ID     fleet.ID
	Action Action
	// File is where the source defines the CRD. It is empty for a deletion.
	File string
	// Drift is set if the cluster changed and the source did not.
	Drift bool
	// Held is set if an error keeps the change from being written now.
	Held bool
}

// inProfile returns a problem with a setting of the profile.
func inProfile(severity fleet.Severity, code, setting, format string, arguments ...any) fleet.Problem {
	return fleet.Problem{Severity: severity, Code: code, Path: setting, Message: fmt.Sprintf(format, arguments...)}
}

// inCRD returns a problem with one CRD of the source.
func inCRD(severity fleet.Severity, code string, crd *fleet.CRD, format string, arguments ...any) fleet.Problem {
	return fleet.Problem{
		Severity: severity, Code: code, Object: ID(crd.Name).String(), File: crd.File,
		Message: fmt.Sprintf(format, arguments...),
	}
}
