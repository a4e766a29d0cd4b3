// Package hypershift holds all that gitsync knows about HyperShift: what a cluster references,
// what rolls a pool, which fields the operator writes, how status reads, and which CRD belongs to which platform.
//
// It works on decoded JSON, so fields newer than any Go types pass through untouched.
// It does no I/O and never edits its arguments. Values of type Input may hold secrets and must not be printed.
package hypershift

import (
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// MeasuredOn is the commit of HyperShift's main branch whose behaviour was measured. builds.go has the other releases.
const MeasuredOn = "3ee9615567"

// The API that gitsync understands, and the kinds that take part in a rollout.
const (
	Group      = "hypershift.openshift.io"
	APIVersion = Group + "/v1beta1"

	HostedCluster = "HostedCluster"
	NodePool      = "NodePool"
	Secret        = "Secret"
	ConfigMap     = "ConfigMap"
)

const prefix = Group + "/"

// ControlPlaneNamespace returns where HyperShift runs a cluster's control plane.
func ControlPlaneNamespace(namespace, name string) string {
	return namespace + "-" + strings.ReplaceAll(name, ".", "-")
}

// Platform returns the platform type of a HostedCluster or NodePool.
func Platform(object tree.Map) string {
	return tree.String(object, "spec", "platform", "type")
}

// Value returns the decoded value of one key of a Secret or ConfigMap.
func Value(source tree.Map, key string) (string, bool) {
	text, present := tree.Get(source, "data", key).(string)
	if present && tree.String(source, "kind") == Secret {
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			return string(decoded), true
		}
	}
	return text, present
}

// IsCiphertext reports whether a value is, or holds, one that SOPS encrypted.
func IsCiphertext(value string) bool {
	return strings.Contains(value, "ENC[AES256_GCM,")
}

const unknownPrefix = "\x00made by a controller from "

// UnknownValue stands in for a value that a controller has yet to make. Two are equal if their recipes are.
func UnknownValue(recipe string) string { return unknownPrefix + recipe }

func isUnknown(value string) bool { return strings.HasPrefix(value, unknownPrefix) }

// HoldsCiphertext reports whether any value of a Secret or ConfigMap is still encrypted.
func HoldsCiphertext(source tree.Map) bool {
	for key := range tree.Object(source, "data") {
		if value, _ := Value(source, key); IsCiphertext(value) {
			return true
		}
	}
	return false
}

var (
	passwordInURL = regexp.MustCompile(`(://[^/\s:@]*:)[^\s"]+@`)
	// A proxy may be given without a scheme. An image has a digest where this has a host.
	passwordInProxy = regexp.MustCompile(`(?i)((?:^|proxy"?\s*[:=]\s*)["']?[\w.%-]+:)[^\s"/]+@([\w-]+(?:\.|:\d{1,5}\b))`)
)

// WithoutPasswords hides the passwords in URLs, which a cluster's proxy settings often hold.
func WithoutPasswords(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return passwordInProxy.ReplaceAllString(passwordInURL.ReplaceAllString(text, "${1}xxxxx@"), "${1}xxxxx@$2")
}

func nameOf(object tree.Map) string {
	return tree.String(object, "metadata", "name")
}

func annotationPath(name string) tree.Path {
	return tree.Path{"metadata", "annotations", prefix + name}
}

func annotation(object tree.Map, name string) string {
	return tree.String(object, annotationPath(name)...)
}

// APIServerService returns the address at which pods of the management cluster reach a hosted cluster's API server.
func APIServerService(cluster tree.Map) string {
	port := "6443"
	if Platform(cluster) == "IBMCloud" {
		port = "2040"
	}
	namespace := ControlPlaneNamespace(tree.String(cluster, "metadata", "namespace"), nameOf(cluster))
	return "https://" + kubeAPIServer + "." + namespace + ".svc:" + port
}
