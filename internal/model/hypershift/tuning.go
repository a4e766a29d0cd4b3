package hypershift

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/suggest"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// tuningKinds gives each accepted kind its spec fields. HyperShift decodes them strictly.
var tuningKinds = map[string]string{
	"tuned.openshift.io/v1 Tuned": "managementState profile recommend",
	"performance.openshift.io/v2 PerformanceProfile": "additionalKernelArgs cpu globallyDisableIrqLoadBalancing " +
		"hardwareTuning hugepages " +
		"kernelPageSize machineConfigLabel machineConfigPoolSelector net nodeSelector numa realTimeKernel " +
		"workloadHints",
}

// ParseTuning reads the tuning key of a ConfigMap, which holds one Tuned or PerformanceProfile.
func ParseTuning(text string) Document {
	document := decodeDocument(text)
	apiVersion, spec := tree.String(document.Content, "apiVersion"), tree.Object(document.Content, "spec")
	fields, accepted := tuningKinds[apiVersion+" "+document.Kind]
	switch {
	case strings.TrimSpace(text) == "":
		document.Err = errors.New("is empty; write a Tuned or a PerformanceProfile")
	case document.Err != nil:
	case !accepted:
		document.Err = fmt.Errorf(
			"is kind %q of %q; use Tuned of tuned.openshift.io/v1 or PerformanceProfile of performance.openshift.io/v2",
			document.Kind, apiVersion,
		)
	case document.Kind == "PerformanceProfile" &&
		(tree.Get(spec, "cpu", "isolated") == nil || tree.Get(spec, "cpu", "reserved") == nil):
		document.Err = errors.New("does not divide the CPUs; set spec.cpu.isolated and spec.cpu.reserved")
	default:
		document.Err = cmp.Or(unknownField("apiVersion kind metadata spec status", document.Content),
			unknownField(fields, spec), unknownField("name data", tree.List(spec, "profile")...),
			unknownField("profile priority match machineConfigLabels operand", tree.List(spec, "recommend")...))
	}
	return document
}

func unknownField(known string, objects ...any) error {
	for _, object := range objects {
		for _, name := range tree.Keys(tree.Object(object)) {
			if !slices.Contains(strings.Fields(known), name) {
				return fmt.Errorf("has the unknown field %q; %s", name, suggest.Remedy(name, strings.Fields(known)))
			}
		}
	}
	return nil
}

// tuningMachineConfigs returns the parts of a tuning document from which a MachineConfig is generated.
func tuningMachineConfigs(text string) []string {
	document := ParseTuning(text)
	switch {
	case document.Err != nil:
		return []string{text}
	case document.Kind == "PerformanceProfile":
		return []string{nameOf(document.Content) + tree.JSON(document.Content["spec"])}
	}
	profiles := tree.List(document.Content, "spec", "profile")
	// A profile of the same document is examined in its own turn.
	mayAddArguments := func(included string) bool {
		included = strings.TrimSpace(included)
		return !slices.Contains(plainProfiles, included) &&
			!slices.ContainsFunc(profiles, func(profile any) bool { return tree.String(profile, "name") == included })
	}
	var settings, variables []string
	for _, profile := range profiles {
		section := ""
		for line := range strings.Lines(tree.String(profile, "data")) {
			key, value, isSetting := strings.Cut(strings.TrimSpace(line), "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			switch {
			case strings.HasPrefix(key, "#"):
			case !isSetting && strings.HasPrefix(key, "["):
				section = key
			case !isSetting:
			case section == "[bootloader]",
				section == "[main]" && key == "include" &&
					slices.ContainsFunc(strings.Split(value, ","), mayAddArguments):
				settings = append(settings, key+"="+value)
			case section == "[variables]":
				variables = append(variables, key+"="+value)
			}
		}
	}
	if len(settings) == 0 {
		return nil
	}
	return []string{strings.Join(slices.Concat(settings, variables), "\n")}
}

// plainProfiles are the stock TuneD profiles that are taken to set no kernel arguments.
var plainProfiles = []string{"openshift", "openshift-node", "openshift-control-plane"}
