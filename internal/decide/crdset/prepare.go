package crdset

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Prepare returns what to apply for a CRD, completed as HyperShift's installer would.
// live is the installed one, or nil.
func Prepare(crd *fleet.CRD, live tree.Map) (content tree.Map, warnings fleet.Problems, err error) {
	content, err = crd.Decode()
	if err != nil {
		return nil, nil, err
	}
	for key, value := range tree.Object(live, "metadata", "labels") {
		content = withDefault(content, value, "metadata", "labels", key)
	}
	if contract := hypershift.Contract(crd.Name); contract != "" {
		content = withDefault(content, contract, "metadata", "labels", hypershift.ContractLabel)
	}
	if live == nil {
		return content, nil, nil
	}
	content = withConversionOf(content, live)

	warn := func(path, format string, arguments ...any) {
		warning := inCRD(fleet.Warning, code.CRDIncomplete, crd, format, arguments...)
		warning.Path = path
		warnings = append(warnings, warning)
	}
	stored, wanted := StorageVersion(live), StorageVersion(content)
	if stored == wanted {
		return content, warnings, nil
	}
	content, err = withStorageVersion(content, stored)
	if err != nil {
		return nil, nil, err
	}
	warn("spec.versions", "the source stores %s and the cluster %s, which gitsync keeps; "+
		"let HyperShift's installer migrate it", wanted, stored)
	return content, warnings, nil
}

// withDefault sets a value that the source leaves out.
func withDefault(content tree.Map, value any, path ...string) tree.Map {
	if value == nil || tree.Get(content, path...) != nil {
		return content
	}
	return tree.With(content, value, path...)
}

// withConversionOf keeps the installed CRD's conversion webhook and CA bundle, which differ from cluster to cluster.
func withConversionOf(content, live tree.Map) tree.Map {
	injection := tree.Path{"metadata", "annotations", "service.beta.openshift.io/inject-cabundle"}
	content = withDefault(content, tree.Get(live, injection...), injection...)
	if !hasWebhook(live) {
		return content
	}
	if !hasWebhook(content) {
		return tree.With(content, tree.Object(live, "spec", "conversion"), "spec", "conversion")
	}
	bundlePath := tree.Path{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
	if bundle := tree.Get(live, bundlePath...); bundle != nil {
		return tree.With(content, bundle, bundlePath...)
	}
	return content
}

func hasWebhook(crd tree.Map) bool {
	return tree.String(crd, "spec", "conversion", "strategy") == "Webhook"
}

func withStorageVersion(content tree.Map, stored string) (tree.Map, error) {
	isStored := func(version any) bool { return tree.String(version, "name") == stored }
	versions := slices.Clone(tree.List(content, "spec", "versions"))
	if !slices.ContainsFunc(versions, isStored) {
		return nil, fmt.Errorf("the source drops %s, in which the objects are stored, "+
			"and only HyperShift's installer can migrate them", stored)
	}
	for i, version := range versions {
		versions[i] = tree.With(tree.Object(version), isStored(version), "storage")
	}
	return tree.With(content, versions, "spec", "versions"), nil
}

// StorageVersion returns the version in which a CRD's objects are stored.
func StorageVersion(crd tree.Map) string {
	for _, version := range tree.List(crd, "spec", "versions") {
		if tree.Get(version, "storage") == true {
			return tree.String(version, "name")
		}
	}
	return ""
}

// Matches reports whether an installed CRD has the versions and labels of a prepared one.
// It stands in for the server's dry run, which needs the right to write.
func Matches(prepared, live tree.Map) bool {
	return sameAt(prepared, live, "spec", "versions") && sameAt(prepared, live, "metadata", "labels")
}

func sameAt(a, b tree.Map, path ...string) bool {
	return tree.JSON(tree.Compact(tree.Get(a, path...))) == tree.JSON(tree.Compact(tree.Get(b, path...)))
}

// lacksConversion reports whether a Cluster API CRD would serve differing versions without converting between them.
func lacksConversion(crd tree.Map) bool {
	served := 0
	for _, version := range tree.List(crd, "spec", "versions") {
		if tree.Get(version, "served") == true {
			served++
		}
	}
	return hypershift.IsClusterAPICore(tree.String(crd, "metadata", "name")) && served > 1 && !hasWebhook(crd)
}

// Incomplete returns one warning for all the prepared CRDs that lack conversion, if there are any.
func Incomplete(prepared []tree.Map) fleet.Problems {
	var names []string
	for _, crd := range prepared {
		if lacksConversion(crd) {
			names = append(names, tree.String(crd, "metadata", "name"))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fleet.Problems{inProfile(fleet.Warning, code.CRDIncomplete, "crds.source",
		"%d Cluster API CRDs, such as %s, have no conversion webhook and no CA bundle, so fields can be lost "+
			"between their versions; use the output of hypershift install render as the source",
		len(names), slices.Min(names))}
}
