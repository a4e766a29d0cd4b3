// Package suggest finds the known name that a misspelt one was most likely meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Remedy words what to do about an unknown name: use the nearest known one, or pick from the list.
func Remedy(name string, known []string) string {
	known = slices.Sorted(slices.Values(known))
	nearest, least := "", len(name)/2+1
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < least {
			nearest, least = candidate, distance
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(known) == 0:
		return "remove it"
	default:
		return "use one of " + strings.Join(known, ", ")
	}
}
