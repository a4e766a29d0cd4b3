package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/suggest"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// unit is what one plain file or one kustomize build yields.
type unit struct {
	path     string
	hash     plumbing.Hash
	objects  []*fleet.Object
	problems fleet.Problems
	rejected []fleet.ID
	// unreadable is set if objects may be missing whose names are not known.
	unreadable bool
	// encrypted is set if something could not be decrypted.
	encrypted bool
	// built is set if kustomize made the objects.
	built bool
	// weight estimates the memory that the unit holds, in bytes.
	weight int64
}

func unreadableUnit(path, file, problem string, line int, message string) *unit {
	return &unit{path: path, unreadable: true, problems: fleet.Problems{*errorAt(file, problem, line, message)}}
}

// origin is where a document came from.
type origin struct {
	file string
	line func(tree.Path) int
	// decrypted is set if SOPS protected the document in Git.
	decrypted bool
}

func (o origin) below(prefix tree.Path) origin {
	line := o.line
	o.line = func(path tree.Path) int { return line(slices.Concat(prefix, path)) }
	return o
}

// parseManifests decrypts and decodes one file. It returns an error only if the file is not to blame.
func (l *loader) parseManifests(file string, text []byte) (*unit, error) {
	// Parsing comes first, so that SOPS sees only files that are within the limits.
	result, err := l.workers.parse(l.ctx, text, largeManifest)
	var content opened
	if err == nil && result.Fault == nil {
		if content, err = l.keys.open(l.ctx, file, text); err != nil {
			return unreadableUnit(file, file, code.DecryptionFailed, 0, err.Error()), nil
		}
	}
	if content.Decrypted {
		result, err = l.workers.parse(l.ctx, content.Text, largeManifest)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	if fault := result.Fault; fault != nil {
		return unreadableUnit(file, file, fault.Code, fault.Line, fault.Message), nil //nolint:nilerr // It is reported.
	}

	u := &unit{path: file, weight: result.Weight + int64(len(text))}
	for _, document := range result.Documents {
		index := document.Index
		line := func(path tree.Path) int { return yamldoc.Line(text, index, path) }
		u.add(document.Value, origin{file: file, decrypted: content.Decrypted, line: line})
	}
	if content.KeyFailure != "" {
		u.noteKeyFailure(file, content.KeyFailure)
	}
	return u, nil
}

// noteKeyFailure says why a key service did not open a file: at each object that stays encrypted, else at the file.
func (u *unit) noteKeyFailure(file, cause string) {
	u.encrypted = true
	message := fmt.Sprintf("%s stays encrypted, since %s; check the service and gitsync's access to the key",
		file, cause)
	var problems fleet.Problems
	for _, object := range u.objects {
		if object.Encrypted && object.File == file {
			problems = append(problems, object.Problem(fleet.Warning, code.SecretEncrypted, "", message))
		}
	}
	if len(problems) == 0 {
		problems = fleet.Problems{{Severity: fleet.Warning, Code: code.SecretEncrypted, File: file, Message: message}}
	}
	u.problems = append(u.problems, problems...)
}

var kindPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// add takes in one document, which may be a list of objects.
func (u *unit) add(document any, from origin) {
	content, _ := document.(tree.Map)
	kind, apiVersion := tree.String(content, "kind"), tree.String(content, "apiVersion")
	unreadable := func(severity fleet.Severity, problem, path, message string) {
		u.unreadable = true
		u.problems = append(u.problems, fleet.Problem{
			Severity: severity, Code: problem,
			File: from.file, Line: from.line(tree.ParsePath(path)), Path: path, Message: message,
		})
	}
	name, namespace := tree.String(content, "metadata", "name"), tree.String(content, "metadata", "namespace")
	items, isArray := document.([]any)
	switch {
	case isArray && tree.String(items, "[0]", "kind") != "":
		for i, item := range items {
			u.add(item, from.below(tree.Path{}.Item(i)))
		}
	case strings.HasSuffix(kind, "List") && (content["items"] != nil || kind == "List"):
		if _, isList := content["items"].([]any); !isList {
			unreadable(fleet.Error, code.InvalidObject, "items",
				"this "+kind+" has no list of items; write one, or items: [] if it is meant to be empty")
		}
		for i, item := range tree.List(content, "items") {
			u.add(item, from.below(tree.Path{"items"}.Item(i)))
		}
	case hypershift.IsCiphertext(kind + tree.JSON(content["metadata"])):
		u.encrypted = true
		unreadable(fleet.Warning, code.SecretEncrypted, "",
			"this file is encrypted, names and all, and no key at hand opens it, "+
				"so what it changes is unknown; "+
				"give a key, or encrypt with --encrypted-regex '^(data|stringData)$'")
	case kind == "" || apiVersion == "":
		unreadable(fleet.Error, code.NotAManifest, "",
			"this document has no apiVersion and kind; add them, or exclude the file if it is no manifest")
	case name == "":
		unreadable(fleet.Error, code.InvalidObject, "metadata.name",
			"this "+kind+" has no name; set one as a string, or exclude the file")
	case !kindPattern.MatchString(kind):
		unreadable(fleet.Error, code.InvalidObject, "kind",
			fmt.Sprintf("%+.40q is no kind; write it in plain letters and digits, such as NodePool", kind))
		// Messages show names as they are, on terminals and in logs.
	case strings.ContainsFunc(name+namespace, unicode.IsControl):
		unreadable(fleet.Error, code.InvalidObject, "metadata.name",
			"the name or namespace holds a line break or another control character; remove it")
	default:
		u.addObject(content, from)
	}
}

func (u *unit) addObject(content tree.Map, from origin) {
	if tree.String(content, "apiVersion") == hypershift.APIVersion && content["spec"] != nil {
		content["spec"] = tree.Share(content["spec"])
	}
	object := fleet.NewObject(withoutServerFields(content))
	object.File, object.Decrypted = from.file, from.decrypted
	object.Locate = func(path string) int {
		parsed := tree.ParsePath(path)
		if len(parsed) == 2 && parsed[0] == "data" {
			// The key may have been written under stringData.
			if line := from.line(tree.Path{"stringData", parsed[1]}); line != from.line(tree.Path{"stringData"}) {
				return line
			}
		}
		if len(parsed) > 0 && parsed[0] == "data" && content["data"] == nil {
			parsed[0] = "stringData"
		}
		return from.line(parsed)
	}

	placeholders := findPlaceholders(object)
	faults := checkMetadata(object)
	if object.ID.IsSource() {
		faults = append(faults, normalizeData(object)...)
	} else if content["sops"] != nil {
		object.Encrypted = true
	}
	u.encrypted = u.encrypted || object.Encrypted
	if len(faults) > 0 {
		if len(placeholders) > 0 {
			faults = placeholders // An unfilled placeholder causes the other faults, so report it alone.
		}
		u.problems = append(u.problems, faults...)
		u.rejected = append(u.rejected, object.ID)
		// A wrong name or namespace hides which object was meant.
		u.unreadable = u.unreadable || slices.ContainsFunc(faults, func(p fleet.Problem) bool {
			return strings.HasPrefix(p.Path, "metadata.name") || p.Path == "apiVersion" || p.Path == "kind"
		})
		return
	}
	u.problems = append(u.problems, placeholders...)
	u.objects = append(u.objects, object)
}

func sameContent(a, b *fleet.Object) bool {
	return tree.Equal(a.Content, b.Content)
}

// serverMetadata are the keys of metadata that the API server and controllers set.
var serverMetadata = []string{
	"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink",
	"ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// withoutServerFields drops what an export from a cluster carries along.
func withoutServerFields(content tree.Map) tree.Map {
	content = tree.With(tree.With(content, nil, "status"), nil, "sops")
	for _, key := range serverMetadata {
		content = tree.With(content, nil, "metadata", key)
	}
	if content["kind"] == "Namespace" {
		content = tree.With(tree.With(content, nil, "spec"), nil, "metadata", "namespace")
	}
	content = tree.Without(content, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	for _, key := range []string{"labels", "annotations"} {
		if members, isMap := tree.Get(content, "metadata", key).(tree.Map); isMap && len(members) == 0 {
			content = tree.With(content, nil, "metadata", key)
		}
	}
	return content
}

// misspeltKind returns the kind that was probably meant. Skipped as another kind, the object would read as deleted.
func misspeltKind(id fleet.ID) string {
	for kind, group := range builtInKinds {
		if group == id.Group && levenshtein.ComputeDistance(strings.ToLower(id.Kind), strings.ToLower(kind)) <= 2 {
			return kind
		}
	}
	return ""
}

func checkMetadata(object *fleet.Object) fleet.Problems {
	var faults fleet.Problems
	fault := func(problem, path, format string, arguments ...any) {
		faults = append(faults, object.Problem(fleet.Error, problem, path, fmt.Sprintf(format, arguments...)))
	}
	id := object.ID
	group, builtIn := builtInKinds[id.Kind]
	apiVersion := tree.String(object.Content, "apiVersion")
	switch {
	case !builtIn && misspeltKind(id) != "":
		fault(code.InvalidObject, "kind", "unknown kind; did you mean %q?", misspeltKind(id))
	case group == hypershift.Group && apiVersion != hypershift.APIVersion:
		fault(code.UnservedVersion, "apiVersion",
			"HyperShift does not serve %s; convert the manifest to %s", apiVersion, hypershift.APIVersion)
	case builtIn && group == "" && !strings.Contains(id.Group, ".") && apiVersion != "v1":
		fault(code.UnservedVersion, "apiVersion", "Kubernetes does not serve %s; write v1", apiVersion)
	}
	if !builtIn || group != id.Group {
		return faults
	}

	if len(validation.IsDNS1123Subdomain(id.Name)) > 0 {
		fault(code.InvalidObject, "metadata.name",
			"the name is not valid; use lower-case letters, digits, dots and dashes")
	}
	if id.Kind != "Namespace" && len(validation.IsDNS1123Label(id.Namespace)) > 0 {
		fault(code.InvalidObject, "metadata.namespace",
			"the namespace is missing or not valid; set it here or in a kustomization")
	}
	known := []string{"name", "namespace", "labels", "annotations", "generateName"}
	metadata := tree.Object(object.Content, "metadata")
	for _, key := range tree.Keys(metadata) {
		if !slices.Contains(known, key) {
			fault(code.UnknownField, "metadata."+key, "unknown field %q; %s", key, suggest.Remedy(key, known))
		}
	}
	for _, section := range []string{"labels", "annotations"} {
		if metadata[section] != nil && tree.Object(metadata, section) == nil {
			fault(code.InvalidObject, "metadata."+section, "this must be a map; write keys and values")
		}
		for key, value := range tree.Object(metadata, section) {
			text, isString := value.(string)
			path := tree.Path{"metadata", section, key}.String()
			switch {
			case !isString:
				fault(code.InvalidObject, path, "the value is not a string; put it in quotes")
			case len(validation.IsQualifiedName(strings.ToLower(key))) > 0:
				fault(code.InvalidObject, path,
					"the key is not valid; write name or example.com/name, the name of at most 63 characters")
			case section == "labels" && len(validation.IsValidLabelValue(text)) > 0:
				fault(code.InvalidObject, path,
					"the value is not valid; use at most 63 letters, digits, dots, dashes and underscores")
			}
		}
	}
	return faults
}

var (
	helmExpression = regexp.MustCompile(`\{\{-?\s*(\.Values\b|\.Release\.|\.Chart\.|include ")`)
	placeholder    = regexp.MustCompile(`\$\{[A-Za-z_][^}\s]*\}|\{\{.*\}\}|<[A-Za-z][\w -]*>`)
	// oauthVariables removes what a RequestHeader identity provider fills in for itself.
	oauthVariables = strings.NewReplacer("${url}", "", "${query}", "")
)

// findPlaceholders finds values that a person or a tool forgot to fill in. The data of a Secret or
// ConfigMap may be a script or a template in its own right, so there only a whole value counts.
func findPlaceholders(object *fleet.Object) fleet.Problems {
	var found fleet.Problems
	var path tree.Path
	var visit func(node any)
	visit = func(node any) {
		switch node := node.(type) {
		case tree.Map:
			for key, value := range node {
				path = append(path, key)
				visit(value)
				path = path[:len(path)-1]
			}
		case []any:
			for i, item := range node {
				parent := path
				path = path.Item(i)
				visit(item)
				path = parent
			}
		case string:
			if !strings.ContainsAny(node, "{<") {
				return
			}
			if key := path[len(path)-1]; key == "loginURL" || key == "challengeURL" {
				node = oauthVariables.Replace(node)
			}
			match := placeholder.FindString(node)
			inFleetSpec := path[0] == "spec" && object.Cluster() != fleet.ID{}
			inNameOrLabel := path[0] == "metadata" && (len(path) == 2 || path[1] == "labels")
			inData := object.ID.IsSource() && path[0] != "metadata"
			isWholeValue := inData && match == strings.TrimSpace(node)
			if match != "" && (inFleetSpec || inNameOrLabel || isWholeValue || helmExpression.MatchString(node)) {
				shown := path
				if inData {
					shown = path[:min(len(path), 2)]
				}
				found = append(found, object.Problem(fleet.Error, code.UnrenderedTemplate, shown.String(),
					"the value is an unrendered template or placeholder; "+
						"fill it in, or render the file in CI and commit the result"))
			}
		}
	}
	visit(object.Content)
	if len(found) > 1 {
		return found.Sorted()
	}
	return found
}
