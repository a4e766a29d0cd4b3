package standin

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CRDs returns the Cluster API kinds that the stand-in writes, without a schema, in the version of the newest release.
func CRDs() []*apiextensionsv1.CustomResourceDefinition { return CRDsOf(Main) }

// CRDsOf is CRDs for the given release.
func CRDsOf(release Release) []*apiextensionsv1.CustomResourceDefinition {
	version := release.clusterAPIVersion()
	crd := func(plural, kind string) *apiextensionsv1.CustomResourceDefinition {
		return SchemalessCRD(clusterAPI.Group, version, plural, kind, apiextensionsv1.NamespaceScoped)
	}
	return []*apiextensionsv1.CustomResourceDefinition{
		withStatus(crd("machinedeployments", "MachineDeployment")),
		withStatus(crd("machinesets", "MachineSet")),
		crd("machines", "Machine"),
	}
}

// AnyPlatformCRDs returns HostedCluster and NodePool without a schema, for the platforms that HyperShift's default
// CRDs leave out.
func AnyPlatformCRDs() []*apiextensionsv1.CustomResourceDefinition {
	crd := func(plural, kind string) *apiextensionsv1.CustomResourceDefinition {
		api := hyperShiftAPI
		return withStatus(SchemalessCRD(api.Group, api.Version, plural, kind, apiextensionsv1.NamespaceScoped))
	}
	return []*apiextensionsv1.CustomResourceDefinition{
		crd("hostedclusters", "HostedCluster"), crd("nodepools", "NodePool"),
	}
}

func withStatus(crd *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.CustomResourceDefinition {
	crd.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{
		Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
	}
	return crd
}

// SchemalessCRD returns a CRD that accepts any object.
func SchemalessCRD(
	group, version, plural, kind string, scope apiextensionsv1.ResourceScope,
) *apiextensionsv1.CustomResourceDefinition {
	anyObject := &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: anyObject},
			}},
		},
	}
}
