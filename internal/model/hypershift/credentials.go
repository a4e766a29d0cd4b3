package hypershift

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// IsFilled reports whether a source exists and has every key that the reference needs.
// Until then HyperShift has nothing to pass on, so its first content replaces none.
func (r Reference) IsFilled(source tree.Map) bool {
	for key := range r.Keys {
		if key != AnyKey && !r.KeysOptional && tree.Get(source, "data", key) == nil {
			return false
		}
	}
	return source != nil
}

// FormatsAt returns the formats of the credentials that a source may hold, by the path of a HostedCluster's reference.
func FormatsAt(path string) []Format { return formatsByPath[listIndex.ReplaceAllString(path, ".*")] }

var formatsByPath = func() map[string][]Format {
	all := map[string][]Format{}
	for _, role := range clusterRoles {
		formats := slices.Collect(maps.Values(role.Keys))
		if slices.Contains(formats, Kubeconfig) || len(role.extraKeys) > 0 {
			formats = append(formats, Opaque, Certificates, PrivateKey)
		}
		if slices.Contains(formats, RSAKeyPKCS1) {
			formats = append(formats, PrivateKey)
		}
		all["spec."+role.at+".name"] = formats
	}
	return all
}()
