package plan

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// severityIf makes a fault an error if this change brings it in. One that is already there must not block the cluster's other changes.
func severityIf(introduced bool) fleet.Severity {
	if introduced {
		return fleet.Error
	}
	return fleet.Warning
}

// flag records a problem of one cluster. An error holds back that cluster, and the object too if it changes.
func (p *planner) flag(c *cluster, it *item, problem fleet.Problem) {
	if it.differs() && it.id.IsSource() {
		p.refuse(it, problem)
	} else if p.report(problem, c) {
		c.block()
	}
}

func (p *planner) isProvided(id fleet.ID) bool {
	if p.provided == nil {
		p.provided = map[fleet.ID]bool{}
		for _, object := range p.to.Objects {
			if secret, provides := object.Provides(); provides {
				p.provided[secret] = true
			}
		}
	}
	return p.provided[id]
}

func (p *planner) checkReferences(c *cluster, user *item) {
	previous := hypershift.References(user.before)
	for _, reference := range hypershift.References(user.stock) {
		if _, tunes := reference.Keys[hypershift.TuningKey]; tunes && !hypershift.RunsNodeTuning(c.stock) {
			continue // HyperShift never reads it.
		}
		source := p.item(fleet.NewID(reference.Kind, user.id.Namespace, reference.Name))
		isNew := !slices.ContainsFunc(previous, func(old hypershift.Reference) bool { return old.Role == reference.Role && old.Name == reference.Name })
		switch {
		case source.git != nil || p.live != nil && source.stock != nil:
			p.checkContent(c, user, reference, source, isNew)
		case p.isProvided(source.id) || slices.Contains(p.to.Rejected, source.id):
		case p.live == nil:
			p.report(user.problem(fleet.Warning, code.ReferenceNotInGit, reference.Path,
				"%s is not in Git; add it, or make sure that it exists in the cluster", source.id), c)
		default:
			p.flag(c, user, user.problem(severityIf(isNew), code.ReferenceMissing, reference.Path,
				"%s is neither in Git nor in the cluster; create it, or correct the name", source.id))
		}
	}
}

func (p *planner) checkContent(c *cluster, user *item, reference hypershift.Reference, source *item, isNew bool) {
	if source.stock == nil || tree.String(source.stock, "metadata", "annotations", hypershift.Group+"/hosted-cluster-sourced") == "true" {
		return
	}
	present := tree.Keys(tree.Object(source.stock, "data"))
	for _, required := range slices.Sorted(maps.Keys(reference.Keys)) {
		keys := []string{required}
		if required == hypershift.AnyKey {
			keys = present
		}
		for _, key := range keys {
			value, has := hypershift.Value(source.stock, key)
			old, had := hypershift.Value(source.before, key)
			path, introduced := tree.Path{"data", key}.String(), isNew || source.before == nil || had != has || old != value
			switch format := reference.Keys[required]; {
			case !has:
				p.flag(c, source, source.problem(severityIf(introduced && !reference.KeysOptional), code.MissingKey, "data",
					"%s of %s needs the key %q, and this %s has %q; rename or add it", reference.Path, user.id, key, source.id.Kind, present))
			case format == hypershift.AESKey && had && old != value && nameAt(user.before, reference.Path) != "" && !isNew:
				p.flag(c, source, source.problem(severityIf(!hypershift.IsCiphertext(value+old)), code.EncryptionKeyChanged, path,
					"overwriting this key leaves the etcd data of %s unreadable; put the new key in a new Secret, name that as activeKey, and keep this one", user.id))
			case hypershift.IsCiphertext(value):
			case user.id.IsPool():
				p.checkDocuments(c, source, key, value, introduced)
			default:
				if problem, message := content.Check(format, value, p.now); problem != "" {
					p.flag(c, source, source.problem(severityIf(introduced && problem == code.InvalidContent), problem, path, "%s", message))
				}
			}
		}
	}

	switch {
	case !isNew && !source.differs():
	case reference.OverwritesOwnObject(c.stock):
		p.flag(c, user, user.problem(severityIf(isNew), code.CopyHazard, reference.Path,
			"the copy of %s would overwrite HyperShift's own object of that name in the control-plane namespace; rename it", source.id))
	case reference.Copy == hypershift.CopiesVerbatim && source.stock["immutable"] == true:
		p.report(source.problem(fleet.Warning, code.CopyHazard, "immutable", "its copy in the control plane of %s can never be updated; leave out immutable", c.id), c)
	case hypershift.DiesWithCluster(source.stock) && len(p.clustersUsing(source)) > 1:
		p.report(source.problem(fleet.Warning, code.CopyHazard, "metadata.labels",
			"HyperShift deletes this shared Secret with the first of its clusters; remove the label %s/safe-to-delete-with-cluster", hypershift.Group), c)
	}
}

func (p *planner) checkDocuments(c *cluster, source *item, key, text string, introduced bool) {
	documents := hypershift.ParseConfig(text)
	if key == hypershift.TuningKey {
		documents = []hypershift.Document{hypershift.ParseTuning(text)}
	}
	for i, document := range documents {
		if document.Err == nil {
			continue
		}
		fault := document.Err.Error()
		if source.git == nil || source.git.Decrypted {
			fault = "cannot be decoded by HyperShift; correct it" // The parser may quote the text.
		}
		p.flag(c, source, source.problem(severityIf(introduced), code.InvalidNodeConfig, tree.Path{"data", key}.String(),
			"document %d stalls every pool that uses it: it %s", i+1, fault))
	}
}
