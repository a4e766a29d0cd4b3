package check

import (
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// joinedCAs is a cluster's trust bundle and proxy CA, which HyperShift joins with nothing between them.
type joinedCAs struct {
	bundle, proxy         fleet.ID
	bundleText, proxyText string
	// proxyUnknown is set if the proxy CA is encrypted or not at hand.
	proxyUnknown bool
}

// casOn reads a cluster's references on one side, and the sources that they name on another.
func casOn(cluster fleet.ID, names, contents draft.Side) joinedCAs {
	cas := joinedCAs{
		bundle: draft.Source(cluster, hypershift.TrustBundlePath, names),
		proxy:  draft.Source(cluster, hypershift.ProxyCAPath, names),
	}
	if cas.bundle.Name == "" || cas.proxy.Name == "" {
		return joinedCAs{}
	}
	cas.bundleText, _ = hypershift.Value(contents(cas.bundle), hypershift.BundleKey)
	cas.proxyText, _ = hypershift.Value(contents(cas.proxy), hypershift.BundleKey)
	cas.proxyUnknown = contents(cas.proxy) == nil || hypershift.IsCiphertext(cas.proxyText)
	return cas
}

func (j joinedCAs) runTogether() bool {
	if j.bundleText == "" || strings.HasSuffix(j.bundleText, "\n") || hypershift.IsCiphertext(j.bundleText) {
		return false
	}
	return j.proxyUnknown || !content.SurviveJoining(j.bundleText, j.proxyText)
}

func (j joinedCAs) sameTexts(other joinedCAs) bool {
	return j.bundleText == other.bundleText && j.proxyText == other.proxyText
}

// casSurviveJoining finds a trust bundle whose last line would run into the first of the proxy CA.
// It is a member check, since a cluster that is not in Git suffers from a shared bundle too.
func casSurviveJoining(d *draft.Draft, member *draft.Object) draft.Findings {
	if !member.ID.IsCluster() {
		return nil
	}
	before := casOn(member.ID, d.Before, d.Before)
	// Sources are written at once, while a change of the references may wait for its rollout.
	final, meanwhile := casOn(member.ID, d.Plain, d.Plain), casOn(member.ID, d.Before, d.Target)
	faulty := final
	if !final.runTogether() {
		if !meanwhile.runTogether() || meanwhile.sameTexts(before) {
			return nil
		}
		faulty = meanwhile
	}

	// A proxy CA that cannot be read may begin with a newline.
	severity := errorIf(!faulty.sameTexts(before) && !faulty.proxyUnknown)
	problem := d.Object(faulty.bundle).Problem(severity, code.MissingFinalNewline,
		tree.Path{"data", hypershift.BundleKey}.String(),
		"the value has no final newline, and HyperShift appends the proxy CA %s to it, so nodes would lose "+
			"the certificates that then share a line; end the value with a newline (in YAML, | and not |-)",
		faulty.proxy.Name)
	found := ofCluster(d, member.ID, problem)
	// Holding the cluster is not enough: a source that it shares would go ahead for the others.
	if meanwhile.runTogether() && !meanwhile.sameTexts(before) {
		for _, source := range []fleet.ID{meanwhile.bundle, meanwhile.proxy} {
			if d.Object(source).Changes() {
				found = append(found, ofObject(d, source, problem)...)
			}
		}
	}
	return found
}
