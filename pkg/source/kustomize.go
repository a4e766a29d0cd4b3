package source

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
)

// build runs kustomize on a root, over the revision's files alone.
func (l *loader) build(place located, kustomization string) (*root, error) {
	files := &buildFS{loader: l, root: place.path, kustomization: kustomization,
		outside: map[string]plumbing.Hash{}, manifests: map[string]bool{}, read: map[string]readFile{}}
	result := &root{hash: place.hash, filter: l.filter, outside: files.outside}

	resources, err := runKustomize(files, path.Join(mountPoint, place.path))
	if files.fatal != nil {
		return nil, files.fatal
	}
	built := &unit{path: place.path, built: true}
	if err == nil && files.refusal == nil {
		for _, item := range resources.Resources() {
			if err = files.addResource(built, item); err != nil {
				break
			}
		}
	}
	if err != nil || files.refusal != nil {
		built = files.explain(err)
	}
	result.units = []*unit{built}
	return result, nil
}

func runKustomize(files *buildFS, directory string) (resources resmap.ResMap, err error) {
	// kustomize panics on some malformed input, and one bad root must not stop the rest.
	defer func() {
		if recover() != nil {
			err = errors.New("kustomize cannot handle this input")
		}
	}()
	options := krusty.MakeDefaultOptions()
	// The file system holds nothing but the revision, so ../ is safe anywhere in it.
	options.LoadRestrictions = types.LoadRestrictionsNone
	return krusty.MakeKustomizer(options).Run(files, directory)
}

func (f *buildFS) addResource(built *unit, item *resource.Resource) error {
	from := origin{file: f.kustomization, line: func(tree.Path) int { return 1 }}
	if source, err := item.GetOrigin(); err == nil && source != nil {
		from.file = path.Join(f.root, source.Path+source.ConfiguredIn)
		if source.Path == "" {
			from.decrypted = f.decryptedGeneratorInput
		} else {
			from.decrypted = f.read[from.file].decrypted
			from.line = lineInBase(f.read[from.file].original, item.GetKind(), item.GetName())
		}
	}
	if err := item.SetOrigin(nil); err != nil {
		return err
	}
	text, err := item.MarshalJSON()
	if err != nil {
		return err
	}
	documents, fault := yamldoc.Parse(text)
	if fault != nil {
		return fault
	}
	built.add(documents[0].Value, from)
	return nil
}

// lineInBase locates fields in the file that an object was built from, where it may have had another name.
func lineInBase(text []byte, kind, name string) func(tree.Path) int {
	return func(field tree.Path) int {
		documents, _ := yamldoc.Parse(text)
		best, bestLength := 0, -1
		for _, document := range documents {
			length, original := 0, tree.String(document.Value, "metadata", "name")
			if strings.Contains(name, original) {
				length = len(original)
			}
			if tree.String(document.Value, "kind") == kind && length > bestLength {
				best, bestLength = document.Index, length
			}
		}
		return yamldoc.Line(text, best, field)
	}
}

// explain reports a failed build, at the file that does not parse if there is one.
func (f *buildFS) explain(err error) *unit {
	if f.refusal != nil {
		return f.refusal
	}
	var secrets []string
	for _, file := range slices.Sorted(maps.Keys(f.read)) {
		text := f.read[file].plain
		if !f.manifests[file] && !isKustomization(path.Base(file)) {
			// A generator's input, which may be a secret line by line.
			secrets = append(secrets, strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '=' })...)
			continue
		}
		documents, fault := yamldoc.Parse(text)
		if fault != nil {
			return unreadableUnit(f.root, file, fault.Code, fault.Line, fault.Message)
		}
		for _, document := range documents {
			secrets = secretValues(secrets, document.Value, false)
		}
	}
	return unreadableUnit(f.root, f.kustomization, code.KustomizeFailed, 0,
		fmt.Sprintf("kustomize failed: %s; run kustomize build %s for its full message", redact(err.Error(), secrets), f.root))
}

// secretValues collects every scalar that may be secret: data, generator literals, annotations and patch values.
func secretValues(values []string, node any, inside bool) []string {
	switch node := node.(type) {
	case tree.Map:
		for key, value := range node {
			values = secretValues(values, value, inside || slices.Contains([]string{"data", "stringData", "literals", "annotations", "value", "patch"}, key))
		}
	case []any:
		for _, item := range node {
			values = secretValues(values, item, inside)
		}
	default:
		if text := fmt.Sprint(node); inside {
			_, afterKey, _ := strings.Cut(text, "=")
			values = append(values, text, afterKey)
		}
	}
	return values
}

// dump marks where kustomize starts to quote an object, a patch or a value.
var dump = regexp.MustCompile("(?s)(map\\[|\\{|\\n|`|\\[[^\\]]*[ =]|\"[^\"]*(: |\\\\n)).*")

func redact(message string, secrets []string) string {
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= 4 {
			message = strings.NewReplacer(secret, "(hidden)", base64.StdEncoding.EncodeToString([]byte(secret)), "(hidden)").Replace(message)
		}
	}
	return strings.ReplaceAll(dump.ReplaceAllString(message, "(hidden)"), mountPoint+"/", "")
}
