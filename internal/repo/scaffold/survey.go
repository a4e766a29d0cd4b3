package scaffold

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
	"github.com/gitsync-hcp/gitsync/internal/repo/helm"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

var (
	memberKind  = regexp.MustCompile(`\bkind"?: *["']?(HostedCluster|NodePool)\b`)
	memberGroup = regexp.MustCompile(`\bapiVersion"?: *["']?hypershift\.openshift\.io/`)
	sourceKind  = regexp.MustCompile(`\bkind"?: *["']?(\w*Secret|ConfigMap|Namespace)\b|\b(secret|configMap)Generator:`)
	anyKind     = regexp.MustCompile(`\bkind"?:`)
	valueInUse  = regexp.MustCompile(`\.Values\.(\w+)`)
)

// survey is what the text of a directory's files tells, before anything is built.
type survey struct {
	files fs.FS
	// texts holds every YAML and JSON file that is not a chart's own.
	texts map[string]text
	// includes holds, for each directory with a kustomization, the paths that it names.
	includes map[string][]string
	// included holds those paths, and the components, which cannot be built alone.
	included  map[string]bool
	charts    map[string]*chart
	deployers map[string][]*deployer
}

// text is what one file seems to hold.
type text struct {
	hasCluster, hasSource, hasKind bool
	// keys are those at the top of a file that is no manifest.
	keys []string
}

type chart struct {
	hasCluster bool
	// keys are those that its values may have at the top.
	keys map[string]bool
}

func surveyOf(files fs.FS) (*survey, error) {
	s := &survey{
		files: files, texts: map[string]text{}, includes: map[string][]string{}, included: map[string]bool{},
		charts: map[string]*chart{}, deployers: map[string][]*deployer{},
	}
	return s, fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && entry.Name()[0] == '.':
			return fs.SkipDir
		case entry.IsDir():
			if _, err := fs.Stat(files, path.Join(file, helm.ChartFile)); err == nil && s.chartOwning(file) == nil {
				s.charts[file] = &chart{keys: map[string]bool{}}
			}
			return nil
		case !entry.Type().IsRegular() || entry.Name()[0] == '.' || entry.Name() == source.ProfileFile:
			return nil
		}
		return s.note(file)
	})
}

// chartOwning returns the chart whose templates, dependencies or defaults are at a path, or nil.
func (s *survey) chartOwning(file string) *chart {
	own := []string{"templates", "charts", "crds", helm.ChartFile, helm.ValuesFile, "values.schema.json"}
	for ; file != "."; file = path.Dir(file) {
		if owner := s.charts[path.Dir(file)]; owner != nil && slices.Contains(own, path.Base(file)) {
			return owner
		}
	}
	return nil
}

func (s *survey) note(file string) error {
	isKustomization := slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
	if !isKustomization && !slices.Contains([]string{".yaml", ".yml", ".json", ".tpl"}, strings.ToLower(path.Ext(file))) {
		return nil
	}
	raw, err := fs.ReadFile(s.files, file)
	if err != nil {
		return err
	}
	raw = yamldoc.Normalize(raw)
	seen := text{
		hasCluster: memberKind.Match(raw) && memberGroup.Match(raw), hasSource: sourceKind.Match(raw), hasKind: anyKind.Match(raw),
	}
	documents, _ := yamldoc.ParseLastKeyWins(raw) // Reading the file for real reports what is wrong with it.
	if len(documents) == 1 && tree.Get(documents[0].Value, "kind") == nil {
		seen.keys, seen.hasKind = tree.Keys(tree.Object(documents[0].Value)), false
	}
	if owner := s.chartOwning(file); owner != nil {
		owner.note(file, raw, seen)
		return nil
	}
	if isKustomization {
		s.noteKustomization(path.Dir(file), documents)
		s.texts[path.Dir(file)] = text{hasSource: seen.hasSource}
		return nil
	}
	for _, document := range documents {
		if s.noteDeployer(document.Value) {
			seen.hasCluster = false // Its patches may mention one.
		}
	}
	s.texts[file] = seen
	return nil
}

func (c *chart) note(file string, raw []byte, seen text) {
	c.hasCluster = c.hasCluster || seen.hasCluster
	for _, match := range valueInUse.FindAllSubmatch(raw, -1) {
		c.keys[string(match[1])] = true
	}
	if path.Base(file) == helm.ValuesFile {
		for _, key := range seen.keys {
			c.keys[key] = true
		}
	}
}

// noteKustomization takes any string for a path: resources, patches and generators each have their own way to name one.
func (s *survey) noteKustomization(directory string, documents []yamldoc.Document) {
	s.includes[directory] = []string{}
	var visit func(node any)
	visit = func(node any) {
		if name, isString := node.(string); isString {
			named := path.Join(directory, name[strings.Index(name, "=")+1:])
			if _, err := fs.Stat(s.files, named); err == nil && named != directory {
				s.includes[directory], s.included[named] = append(s.includes[directory], named), true
			}
		}
		for _, item := range tree.List(node) {
			visit(item)
		}
		for key, value := range tree.Object(node) {
			if !slices.Contains(notPaths, key) {
				visit(value)
			}
		}
	}
	for _, document := range documents {
		visit(document.Value)
		s.included[directory] = s.included[directory] || tree.String(document.Value, "kind") == "Component"
	}
}

// notPaths are the keys of a kustomization whose values may happen to be the name of a directory.
var notPaths = []string{"namespace", "name", "labels", "commonLabels", "commonAnnotations", "literals", "value"}

// reach returns what a kustomization and all that it includes seem to hold.
func (s *survey) reach(name string, visited map[string]bool) text {
	all := s.texts[name]
	visited[name] = true
	for _, part := range s.includes[name] {
		if !visited[part] {
			below := s.reach(part, visited)
			all.hasCluster, all.hasSource = all.hasCluster || below.hasCluster, all.hasSource || below.hasSource
		}
	}
	return all
}

// kustomizations returns those that something deploys or nothing includes, unless they have nothing of a cluster's.
func (s *survey) kustomizations() (places []*place) {
	for _, directory := range sortedKeys(s.includes) {
		seen, deployer := s.reach(directory, map[string]bool{}), s.deployerOf(directory)
		if (seen.hasCluster || seen.hasSource) && (!s.included[directory] || deployer != nil) {
			places = append(places, &place{path: directory, deployer: deployer, seemsToHoldCluster: seen.hasCluster})
		}
	}
	return places
}

// plainFiles returns the manifests that no kustomization includes.
func (s *survey) plainFiles() (places []*place) {
	for _, file := range sortedKeys(s.texts) {
		seen := s.texts[file]
		if s.includes[file] != nil || s.included[file] || !seen.hasKind {
			continue
		}
		next := &place{path: file, seemsToHoldCluster: seen.hasCluster}
		for directory := file; next.deployer == nil && directory != "."; {
			directory = path.Dir(directory)
			next.deployer = s.deployerOf(directory)
		}
		if s.includes[path.Dir(file)] != nil {
			next.fault = "the kustomization beside it does not list it; if it is real, add it to resources"
		}
		places = append(places, next)
	}
	return places
}

func (s *survey) isPlain(p *place) bool { return p.chart == nil && s.includes[p.path] == nil }

// local turns a path from the repository's top into one from the directory, which may lie deeper.
func (s *survey) local(file string) string {
	file = path.Clean(strings.TrimPrefix(file, "/"))
	for rest, deeper := file, true; deeper; _, rest, deeper = strings.Cut(rest, "/") {
		if _, err := fs.Stat(s.files, rest); err == nil {
			return rest
		}
	}
	return file
}
