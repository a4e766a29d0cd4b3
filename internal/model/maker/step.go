package maker

import (
	"encoding/base64"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// Step is the makers of one source, before a change and after it.
type Step struct{ Was, Is []*Maker }

// Remakes reports whether a controller may give one of the keys other content because of the step.
func (s Step) Remakes(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return len(s.newRecipes(key)) > 0 })
}

// newRecipes returns, in order, the recipes for a key that its controllers have yet to act on.
func (s Step) newRecipes(key string) []string {
	var recipes []string
	for _, m := range s.Is {
		isActedOn := slices.ContainsFunc(s.Was, func(old *Maker) bool {
			return old.Recipe(key) == m.Recipe(key) && (m.wholeText == "" || m.wholeText == old.wholeText)
		})
		if m.MayWrite(key) && !isActedOn {
			recipes = append(recipes, m.Recipe(key))
		}
	}
	slices.Sort(recipes)
	return slices.Compact(recipes)
}

// Expected returns the source as nodes will find it after the step. Each value that is remade is a stand-in that tells
// one recipe from another. The source may be nil, and stays as it is if nothing in it is remade.
func (s Step) Expected(source tree.Map) tree.Map {
	for _, key := range hypershift.KeysForNodes {
		recipes := s.newRecipes(key)
		if len(recipes) == 0 {
			continue
		}
		kind, value := s.Is[0].TargetKind, hypershift.UnknownValue(tree.JSON(recipes))
		if kind == hypershift.Secret {
			value = base64.StdEncoding.EncodeToString([]byte(value))
		}
		source = tree.With(tree.With(source, kind, "kind"), value, "data", key)
	}
	return source
}
