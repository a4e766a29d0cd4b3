// Package crdset picks the CRDs that a profile needs from a source, and completes them as HyperShift's installer would.
//
// An installed CRD never loses its conversion settings, CA bundle or labels, and its storage version is never changed.
package crdset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/schema"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func objectName(crd string) string { return "CustomResourceDefinition/" + crd }

// Select returns the core CRDs and those of the declared platforms, in the declared feature set, sorted by name.
func Select(source []*fleet.CRD, policy fleet.CRDPolicy) (selected []*fleet.CRD, problems fleet.Problems) {
	report := func(severity fleet.Severity, problem string, crd *fleet.CRD, format string, arguments ...any) {
		found := fleet.Problem{Severity: severity, Code: problem, Path: "crds.source", Message: fmt.Sprintf(format, arguments...)}
		if crd != nil {
			found.Object, found.File, found.Path = objectName(crd.Name), crd.File, ""
		}
		problems = append(problems, found)
	}
	byName := map[string]*fleet.CRD{}
	for _, crd := range source {
		switch other := byName[crd.Name]; {
		case !crd.In(policy.FeatureSet) || !hypershift.CRDSelected(crd.Name, policy.Platforms):
		case other == nil:
			byName[crd.Name], selected = crd, append(selected, crd)
			if hypershift.CRDPlatform(crd.Name) == hypershift.Unclassified {
				report(fleet.Warning, code.CRDUnclassified, crd, "gitsync does not know which platform this CRD is for, so it installs it; remove it from the source if it is not needed")
			}
		case other.Digest != crd.Digest:
			report(fleet.Error, code.CRDSourceInvalid, crd, "%s defines this CRD too; narrow crds.source to one set of CRDs", other.File)
		}
	}
	for _, kind := range []string{hypershift.HostedCluster, hypershift.NodePool} {
		if byName[schema.CRDName(kind)] == nil {
			report(fleet.Error, code.CRDSourceInvalid, nil, "the source has no %s CRD for the feature set %s; correct crds.featureSet, or render the CRDs for it", kind, policy.FeatureSet)
		}
	}
	for _, platform := range policy.Platforms {
		if platform != "None" && !slices.ContainsFunc(selected, func(crd *fleet.CRD) bool {
			return hypershift.CRDSelected(crd.Name, []string{platform}) && !hypershift.CRDSelected(crd.Name, nil)
		}) {
			report(fleet.Warning, code.CRDIncomplete, nil, "the source has no CRDs for %s; render it without --limit-crd-install", platform)
		}
	}
	slices.SortFunc(selected, func(a, b *fleet.CRD) int { return strings.Compare(a.Name, b.Name) })
	return selected, problems
}

// Prepare returns what to apply for a CRD. live is the installed one, or nil.
func Prepare(crd *fleet.CRD, live tree.Map) (content tree.Map, warnings fleet.Problems, err error) {
	if content, err = crd.Decode(); err != nil {
		return nil, nil, err
	}
	warn := func(path, format string, arguments ...any) {
		warnings = append(warnings, fleet.Problem{Severity: fleet.Warning, Code: code.CRDIncomplete, Object: objectName(crd.Name), File: crd.File, Path: path, Message: fmt.Sprintf(format, arguments...)})
	}
	keep := func(value any, path ...string) {
		if value != nil && tree.Get(content, path...) == nil {
			content = tree.With(content, value, path...)
		}
	}
	for key, value := range tree.Object(live, "metadata", "labels") {
		keep(value, "metadata", "labels", key)
	}
	if contract := hypershift.Contract(crd.Name); contract != "" {
		keep(contract, "metadata", "labels", hypershift.ContractLabel)
	}
	if live == nil {
		return content, nil, nil
	}

	injection := tree.Path{"metadata", "annotations", "service.beta.openshift.io/inject-cabundle"}
	keep(tree.Get(live, injection...), injection...)
	if conversion := tree.Object(live, "spec", "conversion"); conversion["strategy"] == "Webhook" {
		if tree.String(content, "spec", "conversion", "strategy") != "Webhook" {
			content = tree.With(content, conversion, "spec", "conversion")
		} else if bundle := tree.Get(conversion, "webhook", "clientConfig", "caBundle"); bundle != nil {
			content = tree.With(content, bundle, "spec", "conversion", "webhook", "clientConfig", "caBundle")
		}
	}
	if tree.String(live, "metadata", "annotations", hypershift.FeatureSetAnnotation) == "TechPreviewNoUpgrade" && slices.Equal(crd.FeatureSets, []string{"Default"}) {
		warn("metadata.annotations", "going from tech preview to Default drops the gated fields from stored objects; make sure that none uses them")
	}

	stored, wanted := storageVersion(live), storageVersion(content)
	if stored == wanted {
		return content, warnings, nil
	}
	versions := slices.Clone(tree.List(content, "spec", "versions"))
	if !slices.ContainsFunc(versions, func(version any) bool { return tree.String(version, "name") == stored }) {
		return nil, nil, fmt.Errorf("the source drops %s, in which the objects are stored, and only HyperShift's installer can migrate them", stored)
	}
	for i, version := range versions {
		versions[i] = tree.With(tree.Object(version), tree.String(version, "name") == stored, "storage")
	}
	warn("spec.versions", "the source stores %s and the cluster %s, which gitsync keeps; let HyperShift's installer migrate it", wanted, stored)
	return tree.With(content, versions, "spec", "versions"), warnings, nil
}

func storageVersion(crd tree.Map) string {
	for _, version := range tree.List(crd, "spec", "versions") {
		if tree.Get(version, "storage") == true {
			return tree.String(version, "name")
		}
	}
	return ""
}

// Matches reports whether an installed CRD has the versions and labels of a prepared one.
func Matches(prepared, live tree.Map) bool {
	same := func(path ...string) bool {
		return tree.JSON(tree.Compact(tree.Get(prepared, path...))) == tree.JSON(tree.Compact(tree.Get(live, path...)))
	}
	return same("spec", "versions") && same("metadata", "labels")
}

// LacksConversion reports whether a Cluster API CRD would serve differing versions without converting between them.
func LacksConversion(crd tree.Map) bool {
	served := slices.DeleteFunc(slices.Clone(tree.List(crd, "spec", "versions")), func(version any) bool { return tree.Get(version, "served") != true })
	return hypershift.IsClusterAPICore(tree.String(crd, "metadata", "name")) && len(served) > 1 && tree.String(crd, "spec", "conversion", "strategy") != "Webhook"
}

// Incomplete returns the warning for CRDs that lack conversion, if there are any.
func Incomplete(names []string) fleet.Problems {
	if len(names) == 0 {
		return nil
	}
	return fleet.Problems{{Severity: fleet.Warning, Code: code.CRDIncomplete, Path: "crds.source", Message: fmt.Sprintf(
		"%d Cluster API CRDs, such as %s, have no conversion webhook and no CA bundle, so fields can be lost between their versions; "+
			"use the output of hypershift install render as the source", len(names), slices.Min(names))}}
}
