package helm

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// unrepeatable are the functions that ask the cluster, the network, the clock or a source of randomness.
const unrepeatable = `lookup getHostByName
	randAlpha randAlphaNum randAscii randNumeric randBytes randInt shuffle uuidv4
	now ago date dateInZone date_in_zone htmlDate htmlDateInZone durationRound toDate mustToDate
	genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey
	bcrypt htpasswd encryptAES`

const refusal = " may give another result each time, so no plan could be trusted; put the value in a values file"

var refusalPattern = regexp.MustCompile(`the function \w+` + refusal)

// repeatableFunctions returns what takes the place of the template functions whose results can vary.
func repeatableFunctions() template.FuncMap {
	functions := template.FuncMap{"keys": sortedKeys, "values": valuesByKey}
	for name := range strings.FieldsSeq(unrepeatable) {
		functions[name] = func(...any) (any, error) { return nil, errors.New("the function " + name + refusal) }
	}
	return functions
}

// sortedKeys and valuesByKey give an order to what Helm returns in a random one.
func sortedKeys(dictionaries ...map[string]any) []string {
	keys := []string{}
	for _, dictionary := range dictionaries {
		keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
	}
	return keys
}

func valuesByKey(dictionary map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dictionary) {
		values = append(values, dictionary[key])
	}
	return values
}
