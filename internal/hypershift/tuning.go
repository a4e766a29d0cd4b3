package hypershift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// ParseTuning reads the tuning key of a ConfigMap, which holds one Tuned or PerformanceProfile.
func ParseTuning(text string) Document {
	document := decodeDocument(text)
	apiVersion := tree.String(document.Content, "apiVersion")
	accepted := []string{"tuned.openshift.io/v1 Tuned", "performance.openshift.io/v2 PerformanceProfile"}
	if document.Err == nil && !slices.Contains(accepted, apiVersion+" "+document.Kind) {
		document.Err = fmt.Errorf("is kind %q of %q; use %s", document.Kind, apiVersion, strings.Join(accepted, " or "))
	}
	return document
}

// tuningMachineConfigs returns the parts of a tuning document from which a MachineConfig is generated.
func tuningMachineConfigs(text string) []string {
	document := ParseTuning(text)
	switch {
	case strings.TrimSpace(text) == "":
		return nil
	case document.Err != nil:
		return []string{text}
	case document.Kind == "PerformanceProfile":
		return []string{nameOf(document.Content) + tree.JSON(document.Content["spec"])}
	}
	var settings, variables []string
	for _, profile := range tree.List(document.Content, "spec", "profile") {
		section := ""
		for line := range strings.Lines(tree.String(profile, "data")) {
			key, value, isSetting := strings.Cut(strings.TrimSpace(line), "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			switch {
			case strings.HasPrefix(key, "#"):
			case !isSetting && strings.HasPrefix(key, "["):
				section = key
			case !isSetting:
			case section == "[bootloader]", section == "[main]" && key == "include" && !isPlainProfile(value):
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

// isPlainProfile reports whether a stock TuneD profile is known to set no kernel arguments.
func isPlainProfile(name string) bool {
	return name == "openshift" || name == "openshift-node"
}
