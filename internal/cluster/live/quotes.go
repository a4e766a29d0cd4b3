package live

import (
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// shortestSecret keeps a value such as "1" from garbling every message.
const shortestSecret = 4

// withoutQuotedSecrets hides what the operator's conditions quote of the secret fields of a HostedCluster or NodePool,
// since their messages are passed on in status, records and events. The mutex is locked.
func (c *Cache) withoutQuotedSecrets(object *fleet.Object) *fleet.Object {
	secrets := c.secretValues(object)
	if cluster := c.objects[object.Cluster()]; object.ID.IsPool() && cluster != nil {
		secrets = append(secrets, c.secretValues(cluster)...)
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // One may be a part of another.
	conditions, isChanged := slices.Clone(tree.List(object.Content, "status", "conditions")), false
	for i, condition := range conditions {
		message := tree.String(condition, "message")
		hidden := message
		for _, secret := range secrets {
			hidden = strings.ReplaceAll(hidden, secret, "(hidden)")
		}
		if hidden = hypershift.WithoutPasswords(hidden); hidden != message {
			conditions[i], isChanged = tree.With(tree.Object(condition), hidden, "message"), true
		}
	}
	if !isChanged {
		return object
	}
	return fleet.NewObject(tree.With(object.Content, conditions, "status", "conditions"))
}

func (c *Cache) secretValues(object *fleet.Object) (values []string) {
	secrecy := c.cluster.Records.Inventory().Entry(object.ID).Secrecy
	if !secrecy.Whole && secrecy.Fields == "" {
		return nil
	}
	for _, part := range []tree.Path{{"spec"}, {"metadata", "annotations"}} {
		tree.Leaves(tree.Get(object.Content, part...), part, func(path tree.Path, value any) {
			if secrecy.Hides(path) {
				values = appendTexts(values, value)
			}
		})
	}
	return values
}

func appendTexts(texts []string, node any) []string {
	for _, child := range slices.AppendSeq(slices.Clone(tree.List(node)), maps.Values(tree.Object(node))) {
		texts = appendTexts(texts, child)
	}
	if text := tree.String(node); len(text) >= shortestSecret {
		texts = append(texts, text)
	}
	return texts
}
