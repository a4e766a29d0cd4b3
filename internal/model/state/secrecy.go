package state

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Secrecy says which values of an object came from a Secret or an encrypted file.
// The inventory keeps it, since a live value stays secret after Git has dropped it.
type Secrecy struct {
	// Known is false where nothing tells, as in the entry of an earlier release. Any value may then be secret.
	Known bool `json:"known,omitempty"`
	// Whole is set if every value is secret.
	Whole bool `json:"whole,omitempty"`
	// Fields has a path on each line. Neither the values nor the keys below one are shown.
	Fields string `json:"fields,omitempty"`
}

// SecrecyOf returns the secrecy of an object from Git. Nil has no secrets.
func SecrecyOf(object *fleet.Object) Secrecy {
	if object == nil {
		return Secrecy{Known: true}
	}
	isWhole := object.Encrypted || object.Decrypted && len(object.SecretFields) == 0
	return Secrecy{Known: true, Whole: isWhole}.With(object.SecretFields...)
}

// Paths returns the Fields.
func (s Secrecy) Paths() []string {
	if s.Fields == "" {
		return nil
	}
	return strings.Split(s.Fields, "\n")
}

// With returns the secrecy with more fields.
func (s Secrecy) With(paths ...string) Secrecy {
	if len(paths) > 0 {
		s.Fields = strings.Join(slices.Compact(slices.Sorted(slices.Values(append(s.Paths(), paths...)))), "\n")
	}
	return s
}

// And returns the secrecy of an object that may have values of both.
func (s Secrecy) And(other Secrecy) Secrecy {
	s.Known, s.Whole = s.Known && other.Known, s.Whole || other.Whole
	return s.With(other.Paths()...)
}

// Hides reports whether the value at a path is known to be secret, or to hold a secret.
func (s Secrecy) Hides(path tree.Path) bool {
	if slices.Equal(path, tree.Path{"metadata", "labels", InstanceLabel}) {
		return false
	}
	return s.Whole || slices.ContainsFunc(s.Paths(), func(text string) bool {
		field := tree.ParsePath(text)
		return path.Within(field) || field.Within(path)
	})
}

// Shown returns as much of a path as holds no secret key.
func (s Secrecy) Shown(path tree.Path) tree.Path {
	for _, text := range s.Paths() {
		if field := tree.ParsePath(text); path.Within(field) {
			path = field
		}
	}
	return path
}
