package yamldoc

import (
	"go.yaml.in/yaml/v3"
	"k8s.io/utils/lru"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// recentFiles keeps a file with many problems from being parsed once for each.
var recentFiles = lru.New(4)

// largeFile is the number of values from which a parsed file is too heavy to keep beside others.
const largeFile = 50_000

// Line returns the line of a field in the document with the given index, or of its nearest parent.
// It parses the file again, which is cheaper than keeping every position for the few that are needed.
func Line(text []byte, index int, path tree.Path) int {
	if len(text) == 0 {
		return 0
	}
	key := &text[0]
	nodes, ok := recentFiles.Get(key)
	if !ok {
		normalized := Normalize(text)
		if EstimateValues(normalized) > largeFile {
			recentFiles.Clear()
		}
		nodes, _ = parseNodes(normalized)
		recentFiles.Add(key, nodes)
	}
	if index >= len(nodes.([]*yaml.Node)) {
		return 0
	}
	node := nodes.([]*yaml.Node)[index]
	line := node.Line
	for _, element := range path {
		key, value := child(node, element)
		if value == nil {
			break
		}
		line, node = key.Line, value
	}
	return line
}

func child(node *yaml.Node, element string) (key, value *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if index, isIndex := tree.Index(element); isIndex && node.Kind == yaml.SequenceNode && index < len(node.Content) {
		return node.Content[index], node.Content[index]
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == element {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}
