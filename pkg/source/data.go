package source

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/suggest"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

var (
	secretFields    = []string{"apiVersion", "kind", "metadata", "immutable", "data", "stringData", "type"}
	configMapFields = []string{"apiVersion", "kind", "metadata", "immutable", "data", "binaryData"}

	// keysOfType are those that the API server demands of a Secret type.
	keysOfType = map[string][]string{
		"kubernetes.io/dockerconfigjson": {hypershift.PullSecretKey},
		"kubernetes.io/tls":              {"tls.crt", "tls.key"},
		"kubernetes.io/ssh-auth":         {"ssh-privatekey"},
	}
)

// normalizeData checks a Secret or ConfigMap strictly and folds stringData into data.
// It has to happen here: the API server would quote a value of the wrong type in its error,
// and server-side apply never removes a key that was sent as stringData.
func normalizeData(object *fleet.Object) fleet.Problems {
	var faults fleet.Problems
	fault := func(problem string, path tree.Path, format string, arguments ...any) {
		faults = append(faults, object.Problem(fleet.Error, problem, path.String(), fmt.Sprintf(format, arguments...)))
	}
	// faultOnLine locates a fault by its line alone, for a key that must not be shown: it may be part of a value.
	faultOnLine := func(problem, shownPath string, path tree.Path, message string) {
		faults = append(faults, fleet.Problem{
			Severity: fleet.Error, Code: problem, Object: object.ID.String(), Path: shownPath,
			File: object.File, Line: object.Locate(path.String()), Message: message,
		})
	}
	content, isSecret := object.Content, object.ID.Kind == hypershift.Secret
	known := configMapFields
	if isSecret {
		known = secretFields
	}
	if hypershift.IsCiphertext(tree.String(content, "type")) {
		content = tree.With(content, nil, "type")
	}
	for _, key := range tree.Keys(content) {
		_, isString := content[key].(string)
		_, isBool := content[key].(bool)
		switch remedy := suggest.Remedy(key, known); {
		case !slices.Contains(known, key) && isSecret && !strings.Contains(remedy, "mean"):
			faultOnLine(code.UnknownField, "", tree.Path{key},
				"the field on this line is unknown; indent it under data or stringData, or remove it")
		case !slices.Contains(known, key):
			fault(code.UnknownField, tree.Path{key}, "unknown field %q; %s", key, remedy)
		case key == "type" && !isString:
			fault(code.InvalidField, tree.Path{key}, "the type is not a string; write one such as Opaque")
		case key == "immutable" && !isBool:
			fault(code.InvalidField, tree.Path{key}, "this is not a boolean; write true or false")
		}
	}

	size := 0
	normalized := tree.With(tree.With(tree.With(content, nil, "data"), nil, "stringData"), nil, "binaryData")
	for _, section := range []string{"data", "stringData", "binaryData"} {
		entries := tree.Object(content, section)
		if content[section] != nil && entries == nil {
			fault(code.InvalidField, tree.Path{section}, "this must be a map; write key: value lines")
		}
		target, kept := section, tree.Map{}
		if section == "stringData" {
			target = "data"
			for key, value := range tree.Object(normalized, target) {
				kept[key] = value
			}
		}
		for _, key := range tree.Keys(entries) {
			value, isString := entries[key].(string)
			path := tree.Path{section, key}
			if len(validation.IsConfigMapKey(key)) > 0 {
				faultOnLine(code.InvalidField, section, path,
					"the key on this line is not valid; use letters, digits, dots, dashes and underscores")
				continue
			}
			if !isString {
				fault(code.InvalidField, path, "the value is not a string; put it in quotes, or start a block with |")
				continue
			}
			isSecretData := isSecret && section == "data"
			writtenInBase64 := isSecretData || section == "binaryData"
			if writtenInBase64 && !hypershift.IsCiphertext(value) {
				decoded, err := base64.StdEncoding.DecodeString(value)
				if err != nil {
					fault(code.InvalidField, path, "the value is not base64; encode it, or move it to stringData")
					continue
				}
				value = string(decoded)
			}
			object.Encrypted = object.Encrypted || hypershift.IsCiphertext(value)
			size += len(value)
			if isSecret || section == "binaryData" {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			kept[key] = value
		}
		if len(kept) > 0 {
			normalized = tree.With(normalized, kept, target)
		}
	}
	object.Content = normalized
	if size > corev1.MaxSecretSize && !object.Encrypted {
		fault(code.LimitExceeded, tree.Path{"data"}, "the data exceeds the 1 MiB that Kubernetes stores; split it")
	}
	if len(faults) > 0 {
		return faults
	}
	secretType := tree.String(normalized, "type")
	for _, key := range keysOfType[secretType] {
		if value, present := hypershift.Value(normalized, key); !present {
			fault(code.MissingKey, tree.Path{"data"},
				"a Secret of type %s needs the key %q, and has %q; rename or add it",
				secretType, key, tree.Keys(tree.Object(normalized, "data")))
		} else if key == hypershift.PullSecretKey && !object.Encrypted && !json.Valid([]byte(value)) {
			fault(code.InvalidContent, tree.Path{"data", key},
				`the value is not JSON; write {"auths": {...}} as in ~/.docker/config.json`)
		}
	}
	return faults
}
