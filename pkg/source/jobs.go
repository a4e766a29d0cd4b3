package source

import (
	"fmt"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/worker"
	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
)

// The jobs that a child does, and the questions that it may ask about a file.
const (
	jobKustomize = "kustomize"
	jobHelm      = "helm"
	jobParse     = "parse"

	askStat    = "stat"
	askRead    = "read"
	askDecrypt = "decrypt"
)

// ServeBuilds makes this process the child that an Isolation starts. It does not return.
func ServeBuilds() {
	worker.Serve(func(request worker.Request, parent *worker.Parent) (any, error) {
		switch request.Name {
		case jobKustomize:
			var job kustomizeJob
			if err := request.Decode(&job); err != nil {
				return nil, err
			}
			return job.run(&parentInput{parent: parent, known: job.Known}), nil
		case jobHelm:
			var job helmJob
			if err := request.Decode(&job); err != nil {
				return nil, err
			}
			return job.run(), nil
		case jobParse:
			var job parseJob
			if err := request.Decode(&job); err != nil {
				return nil, err
			}
			return job.run(), nil
		}
		return nil, fmt.Errorf("the worker knows no job %q", request.Name)
	})
}

// parseJob decodes one file.
type parseJob struct {
	Text []byte
	// MaxWeight, unless zero, bounds the memory that the documents may take.
	MaxWeight int64
}

type parsed struct {
	Documents []yamldoc.Document
	Weight    int64
	Fault     *yamldoc.Error
}

func (j parseJob) run() parsed {
	var result parsed
	result.Documents, result.Fault = yamldoc.Parse(j.Text)
	for _, document := range result.Documents {
		result.Weight += weigh(document.Value)
	}
	if j.MaxWeight > 0 && result.Weight > j.MaxWeight {
		return parsed{Fault: &yamldoc.Error{Code: code.LimitExceeded, Message: tooHeavy(j.MaxWeight)}}
	}
	return result
}

func tooHeavy(limit int64) string {
	return fmt.Sprintf("the objects take more than %d MiB of memory (half of --worker-memory); "+
		"split them, or raise the limit", limit>>20)
}

// parentInput is the buildInput of a child.
type parentInput struct {
	parent *worker.Parent
	// known spares the parent most questions, since kustomize looks at each path several times.
	known map[string]fileInfo
}

func (in *parentInput) stat(file string) (fileInfo, error) {
	info, isKnown := in.known[file]
	if !isKnown {
		if err := in.parent.Ask(askStat, file, &info); err != nil {
			return info, err
		}
		in.known[file] = info
	}
	return info, nil
}

func (in *parentInput) read(file string) (content fileContent, err error) {
	err = in.parent.Ask(askRead, file, &content)
	return content, err
}

func (in *parentInput) decrypt(file string, original []byte) (result opened, err error) {
	if !holdsCiphertext(original) {
		return opened{Text: original}, nil
	}
	// The parent must parse the file to decrypt it. If that takes too much memory, let it happen here first.
	_, _ = yamldoc.Parse(original)
	err = in.parent.Ask(askDecrypt, file, &result)
	return result, err
}

// answer serves the questions of a parentInput.
func (in *rootInput) answer(question worker.Request) (any, error) {
	var file string
	if err := question.Decode(&file); err != nil {
		return nil, err
	}
	switch question.Name {
	case askStat:
		return in.stat(file)
	case askRead:
		return in.read(file)
	case askDecrypt:
		return in.decrypt(file, in.originals[file])
	}
	return nil, fmt.Errorf("there is no question %q", question.Name)
}
