package source

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// decoys makes the files of a kustomize build again, with other values in place of the secret ones.
type decoys struct {
	files *buildFS
	// delimiters are what replacements split values at. A decoy keeps them, so that it has the same parts.
	delimiters []string
	// roles says how the kustomizations use a file. It goes by the file's name, whatever the directory.
	roles map[string]fileRole
}

type fileRole struct {
	isInput, isEnv bool
	// isForSecret is set if a Secret is generated from the file, or may be patched with it.
	isForSecret bool
}

// copying matches what lets kustomize take a value from one place to another.
var copying = regexp.MustCompile(`(?i)\b(replacements|vars|from|behavior|allowKindChange)\\?["']?\s*:|/kind\b`)

func newDecoys(files *buildFS) *decoys {
	d := &decoys{files: files, roles: map[string]fileRole{}}
	for _, file := range files.read {
		for _, document := range documentsIn(file.plain) {
			d.survey(document, false)
		}
	}
	slices.SortFunc(d.delimiters, func(a, b string) int { return len(b) - len(a) })
	return d
}

// documentsIn returns the maps and lists in a text, if it is YAML.
func documentsIn(text []byte) (values []any) {
	documents, _ := yamldoc.ParseLastKeyWins(yamldoc.Normalize(text))
	for _, document := range documents {
		if tree.Object(document.Value) != nil || tree.List(document.Value) != nil {
			values = append(values, document.Value)
		}
	}
	return values
}

// holdsDocuments reports whether a kustomization may have YAML as text under a key, which is in lower case.
func holdsDocuments(key string) bool {
	return slices.Contains([]string{"patch", "patches", "patchesstrategicmerge", "jsonop", "paths", "generators", "transformers"}, key)
}

// servesSecret reports whether a node generates a Secret, or is a patch whose target may be one.
func servesSecret(node any) bool {
	kind := tree.String(node, "target", "kind")
	mayMatch, _ := regexp.MatchString("^(?:"+kind+")$", hypershift.Secret)
	return tree.String(node, "kind") == "SecretGenerator" || tree.Get(node, "target") != nil && (kind == "" || mayMatch)
}

// survey finds the delimiters and the roles. kustomize takes its keys in any letter case.
func (d *decoys) survey(node any, isForSecret bool) {
	for _, item := range tree.List(node) {
		d.survey(item, isForSecret)
	}
	isForSecret = isForSecret || servesSecret(node)
	for key, value := range tree.Object(node) {
		key = strings.ToLower(key)
		for _, text := range append(tree.Strings(value), tree.String(value)) {
			switch {
			case text == "":
			case key == "delimiter":
				d.delimiters = append(d.delimiters, text)
			case key == "files" || key == "envs" || key == "env" || key == "path":
				name := path.Base(text[strings.Index(text, "=")+1:])
				known := d.roles[name]
				d.roles[name] = fileRole{
					isInput: known.isInput || key != "path", isEnv: known.isEnv || strings.HasPrefix(key, "env"),
					isForSecret: known.isForSecret || isForSecret,
				}
			case holdsDocuments(key):
				d.survey(documentsIn([]byte(text)), false)
			}
		}
		d.survey(value, isForSecret || key == "secretgenerator")
	}
}

// mask returns a text of the same shape, with every character changed but spaces and delimiters.
// It has none of the characters of kustomize's hashes.
func (d *decoys) mask(text string) string {
	var masked strings.Builder
	skip := 0
	for at, char := range text {
		for _, delimiter := range d.delimiters {
			if at >= skip && strings.HasPrefix(text[at:], delimiter) {
				skip = at + len(delimiter)
			}
		}
		switch {
		case at < skip || unicode.IsSpace(char):
			masked.WriteRune(char)
		case char == '1':
			masked.WriteByte('3')
		case unicode.IsDigit(char):
			masked.WriteByte('1')
		case char == 'q':
			masked.WriteByte('z')
		default:
			masked.WriteByte('q')
		}
	}
	return masked.String()
}

// assignment matches a line of an env file from its first = on.
var assignment = regexp.MustCompile(`=.*`)

func (d *decoys) maskAssigned(text string) string { return "=" + d.mask(text[1:]) }

// forCiphertext returns the files with a decoy for each value that no key has opened.
func (d *decoys) forCiphertext() map[string][]byte {
	texts := map[string][]byte{}
	for name, file := range d.files.read {
		texts[name] = []byte(ciphertext.ReplaceAllStringFunc(string(file.plain), d.mask))
	}
	return texts
}

// forSecrets returns the files with a decoy for each value that is a Secret's, or was decrypted.
func (d *decoys) forSecrets() map[string][]byte {
	texts := map[string][]byte{}
	for name, file := range d.files.read {
		role := d.roles[path.Base(name)]
		isYAML := d.files.manifests[name] || isKustomization(path.Base(name)) || !role.isInput
		switch {
		case isYAML:
			place := placeInFile{isForSecret: role.isForSecret, isResource: d.files.resources[name]}
			if file.decrypted {
				place.isDecrypted, place.stored = true, documentsIn(file.stored)
			}
			texts[name] = d.maskDocuments(file.plain, place)
		case !role.isForSecret && !file.decrypted:
			texts[name] = file.plain
		case role.isEnv:
			texts[name] = d.maskEnv(file)
		default:
			texts[name] = []byte(d.mask(string(file.plain)))
		}
	}
	return texts
}

// maskEnv keeps the keys that Git shows. SOPS hides them too in a file that it takes for binary.
func (d *decoys) maskEnv(file readFile) []byte {
	var masked strings.Builder
	for line := range strings.Lines(string(file.plain)) {
		if key, _, isSet := strings.Cut(line, "="); isSet && !bytes.Contains(file.stored, []byte(key)) {
			line = "q" + d.mask(key) + strconv.Itoa(masked.Len()) + line[len(key):]
		}
		masked.WriteString(assignment.ReplaceAllStringFunc(line, d.maskAssigned))
	}
	return []byte(masked.String())
}

// placeInFile is what decides whether a value in a YAML file is secret.
type placeInFile struct {
	// stored has the documents of a decrypted file as Git has them.
	stored                               []any
	isDecrypted, isResource, isForSecret bool
	// path leads to the value from the top of its document. The fields in kept are never masked.
	path tree.Path
	kept []tree.Path
	// isInSecret is set in a Secret's data and annotations.
	isInSecret bool
}

// steering matches the places that tell kustomize what to do.
var steering = regexp.MustCompile(`\bconfig\.(kubernetes|k8s)\.io/|\$patch$|^\[\d+\]\.(op|path|from)$`)

func (p placeInFile) isSecret(scalar *yaml.Node) bool {
	if scalar.Tag == "!!null" || slices.ContainsFunc(p.kept, p.path.Within) || steering.MatchString(p.path.String()) {
		return false
	}
	var value any
	_ = scalar.Decode(&value) // If it fails, the value is in no stored document.
	return p.isInSecret || p.isDecrypted && !slices.ContainsFunc(p.stored, func(document any) bool {
		return tree.JSON(tree.Get(document, p.path...)) == tree.JSON(value)
	})
}

// maskDocuments edits YAML as nodes, so that kustomize reads the rest just as it did.
func (d *decoys) maskDocuments(text []byte, place placeInFile) []byte {
	var masked bytes.Buffer
	decoder, encoder := yaml.NewDecoder(bytes.NewReader(yamldoc.Normalize(text))), yaml.NewEncoder(&masked)
	for isChanged := false; ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			if !isChanged {
				return text
			}
			return masked.Bytes()
		}
		isChanged = d.maskNode(document.Content[0], place) || isChanged
		_ = encoder.Encode(&document) // It was just decoded.
	}
}

// secretParts matches where a Secret has its secrets, as a JSON patch spells it.
var secretParts = regexp.MustCompile(`^/(data|stringData|metadata/annotations)(/|$)`)

// maskNode masks the secrets in a node, and reports whether it has any.
func (d *decoys) maskNode(node *yaml.Node, place placeInFile) (isChanged bool) {
	switch node.Kind {
	case yaml.ScalarNode:
		return d.maskScalar(node, place)
	case yaml.SequenceNode:
		for i, item := range node.Content {
			inner := place
			inner.path = place.path.Item(i)
			isChanged = d.maskNode(item, inner) || isChanged
		}
	case yaml.MappingNode:
		var fields tree.Map
		_ = node.Decode(&fields) // One that does not decode is no object.
		if fields["kind"] != nil && fields["metadata"] != nil && !place.isInSecret {
			place = place.inObject(fields)
		}
		place.isForSecret = place.isForSecret || servesSecret(fields)
		for i := 0; i+1 < len(node.Content); i += 2 {
			isChanged = d.maskNode(node.Content[i+1], place.under(node.Content[i].Value, fields)) || isChanged
		}
	default: // An alias follows its anchor.
	}
	return isChanged
}

// inObject returns the place at the top of an object, or of a patch that looks like one.
func (p placeInFile) inObject(object tree.Map) placeInFile {
	kept := identity
	if p.isResource {
		kept = alwaysShown(object) // Encrypting a whole manifest does not hide these.
	}
	for _, field := range kept {
		p.kept = append(slices.Clip(p.kept), slices.Concat(p.path, field))
	}
	p.isForSecret = object["kind"] == hypershift.Secret || p.isForSecret && !p.isResource && object["kind"] != hypershift.ConfigMap
	return p
}

// under returns the place below one key of a map.
func (p placeInFile) under(key string, fields tree.Map) placeInFile {
	p.path = p.path.Child(key)
	holdsSecrets := slices.Contains([]string{"data", "stringdata", "annotations", "literals"}, strings.ToLower(key)) ||
		key == "value" && secretParts.MatchString(tree.String(fields, "path"))
	p.isInSecret = p.isInSecret || p.isForSecret && holdsSecrets
	p.isForSecret = p.isForSecret || strings.EqualFold(key, "secretGenerator")
	return p
}

func (d *decoys) maskScalar(scalar *yaml.Node, place placeInFile) bool {
	was, key, isSecret := scalar.Value, "", place.isSecret(scalar)
	for _, element := range place.path {
		if _, isIndex := tree.Index(element); !isIndex {
			key = strings.ToLower(element)
		}
	}
	switch {
	case holdsDocuments(key) && !place.isInSecret && len(documentsIn([]byte(was))) > 0:
		scalar.Value = string(d.maskDocuments([]byte(was), placeInFile{isDecrypted: isSecret, isForSecret: place.isForSecret}))
	case !isSecret:
	case key == "literals" && strings.Contains(was, "="):
		name, value, _ := strings.Cut(was, "=")
		scalar.Value = name + "=" + d.mask(value)
	case scalar.Tag == "!!bool" && strings.EqualFold(was, "true"):
		scalar.Value = "false"
	case scalar.Tag == "!!bool":
		scalar.Value = "true"
	default:
		scalar.Value = d.mask(was)
		if scalar.Tag != "!!str" {
			scalar.Tag = "" // It need not be a number or a time any more.
		}
	}
	return scalar.Value != was
}
