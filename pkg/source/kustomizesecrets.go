package source

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// mayMoveSecrets reports whether a secret may be elsewhere than in the object that it was written in.
// Most builds only list their secrets, and are spared a second run.
func (f *buildFS) mayMoveSecrets(output buildOutput) bool {
	// A patch can remove the annotation that tells an object's file.
	hasLostOrigin := slices.ContainsFunc(output.Objects, func(object builtObject) bool { return !object.Listed && !object.Generated })
	for name, file := range f.read {
		isEncrypted, isListed := file.decrypted || holdsCiphertext(file.plain), f.resources[name]
		if isEncrypted && (!isListed || hasLostOrigin) || !isListed && copying.Match(file.plain) {
			return true
		}
	}
	return false
}

// decoyInput shows a build other texts for the files that it has read.
type decoyInput struct {
	buildInput
	texts map[string][]byte
}

func (in decoyInput) read(file string) (fileContent, error) {
	if text, isKnown := in.texts[file]; isKnown {
		return fileContent{Text: text}, nil
	}
	return fileContent{}, notFound(file)
}

func (decoyInput) decrypt(_ string, text []byte) (opened, error) { return opened{Text: text}, nil }

// buildWith builds the root again from other texts. It reports false if they are the same.
func (j kustomizeJob) buildWith(texts map[string][]byte, files *buildFS) (buildOutput, bool) {
	for name, file := range files.read {
		if !bytes.Equal(texts[name], file.plain) {
			output, _ := j.build(decoyInput{files.input, texts})
			return output, true
		}
	}
	return buildOutput{}, false
}

// followSecrets marks where a build has put its secrets. It fails the build if one could not be kept hidden.
func (j kustomizeJob) followSecrets(output buildOutput, files *buildFS) buildOutput {
	decoys := newDecoys(files)
	texts := decoys.forSecrets()
	other, hasSecrets := j.buildWith(texts, files)
	switch {
	case output.Problem != nil && hasSecrets && other.Problem != nil:
		return other // Its message can quote only decoys.
	case output.Problem != nil && hasSecrets:
		return buildOutput{Problem: errorAt(j.Kustomization, code.KustomizeFailed, 0,
			hiddenFailure+"kustomize build "+j.Root+" shows it")}
	case output.Problem != nil:
		return output
	}
	if hasSecrets {
		public := publicTextOf(texts)
		for i, twin := range withRealHashes(twinsOf(output, other), output) {
			object := &output.Objects[i]
			if why := whyNotHidden(object.Content, twin, public); why != "" {
				return buildOutput{Problem: errorAt(j.Kustomization, code.KustomizeFailed, 0,
					"in an object from "+object.File+", "+why)}
			}
			object.Secrets = secretsIn(object.Content, twin, public)
		}
	}
	if other, isLocked := j.buildWith(decoys.forCiphertext(), files); isLocked {
		markGuesses(output, twinsOf(output, other))
	}
	return output
}

func publicTextOf(files map[string][]byte) publicText {
	// A generator writes these words by itself.
	texts := []string{"v1 apiVersion kind metadata name Secret ConfigMap binaryData type immutable annotations labels"}
	for name, text := range files {
		texts = append(texts, path.Base(name), string(text))
	}
	return newPublicText(texts...)
}

// twinsOf returns the twin of each object. Decoys do not change their order.
func twinsOf(output, withDecoys buildOutput) []any {
	twins := make([]any, len(output.Objects))
	if len(withDecoys.Objects) == len(twins) {
		for i, twin := range withDecoys.Objects {
			twins[i] = twin.Content
		}
	}
	return twins
}

// hashedName matches a name that ends in kustomize's hash of the object's content.
var hashedName = regexp.MustCompile(`^(.*-)[2456789bcdfghkmt]{10}$`)

// withRealHashes gives generated twins the hashes in the real objects' names, which are no secret.
func withRealHashes(twins []any, output buildOutput) []any {
	var pairs []string
	for i, twin := range twins {
		name := tree.String(output.Objects[i].Content, "metadata", "name")
		actual, decoy := hashedName.FindStringSubmatch(name), hashedName.FindStringSubmatch(tree.String(twin, "metadata", "name"))
		if actual != nil && decoy != nil && actual[1] == decoy[1] && actual[0] != decoy[0] {
			pairs = append(pairs, decoy[0], actual[0])
		}
	}
	return tree.List(replaceIn(twins, strings.NewReplacer(pairs...)))
}

func replaceIn(node any, replacer *strings.Replacer) any {
	switch node := node.(type) {
	case string:
		return replacer.Replace(node)
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = replaceIn(item, replacer)
		}
		return items
	case tree.Map:
		members := make(tree.Map, len(node))
		for key, member := range node {
			members[key] = replaceIn(member, replacer)
		}
		return members
	}
	return node
}

// markGuesses marks the fields that a build has made from ciphertext, be it only by way of a hash.
func markGuesses(output buildOutput, twins []any) {
	hashed := withRealHashes(twins, output)
	for i := range output.Objects {
		object := &output.Objects[i]
		for _, delta := range tree.Diff(tree.Object(object.Content), tree.Object(twins[i]), nil) {
			object.Guessed = append(object.Guessed, delta.Path.String())
		}
		object.Encrypted = twins[i] != nil && !tree.Equal(object.Content, hashed[i])
	}
}
