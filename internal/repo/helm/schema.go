package helm

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// noLoader keeps a schema's $ref inside the schema.
type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.New("nothing is fetched") }

// validate checks the values of a chart and of its dependencies against their schemas. at is where those values lie.
func validate(chart *chartv2.Chart, values map[string]any, at []string) *Error {
	if len(chart.Schema) > 0 {
		schema, err := compile(chart.Schema)
		if err != nil {
			return &Error{File: SchemaFile, Message: fmt.Sprintf("the schema of %s cannot be used: %v; correct it, "+
				"with every $ref inside the file", chart.Name(), err)}
		}
		if invalid, isInvalid := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); isInvalid {
			return explainInvalid(invalid, at)
		}
	}
	for _, sub := range chart.Dependencies() {
		own, _ := values[sub.Name()].(map[string]any)
		if fault := validate(sub, own, append(slices.Clip(at), sub.Name())); fault != nil {
			return fault
		}
	}
	return nil
}

func compile(text []byte) (*jsonschema.Schema, error) {
	const name = "file:///" + SchemaFile
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	return compiler.Compile(name)
}

// explainInvalid words the first fault. Only the library's messages that quote no value are used.
func explainInvalid(invalid *jsonschema.ValidationError, at []string) *Error {
	for len(invalid.Causes) > 0 {
		invalid = slices.MinFunc(invalid.Causes, func(a, b *jsonschema.ValidationError) int {
			return slices.Compare(a.InstanceLocation, b.InstanceLocation)
		})
	}
	why := "it breaks the rule " + strings.Join(invalid.ErrorKind.KeywordPath(), "/")
	switch invalid.ErrorKind.(type) {
	case *kind.Required, *kind.Type, *kind.AdditionalProperties, *kind.Enum:
		why = invalid.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	}
	return &Error{
		Path:    slices.Concat(at, invalid.InstanceLocation),
		Message: "the chart's " + SchemaFile + " refuses this: " + why + "; correct the value",
	}
}
