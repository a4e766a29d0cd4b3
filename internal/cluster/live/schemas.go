package live

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = kubeschema.GroupVersionResource{
	Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
}

// InstalledSchemas returns a cluster's own HostedCluster and NodePool CRDs, as far as it has them and they may be read.
// They are large, so their content is fetched only if a plan needs it.
func InstalledSchemas(ctx context.Context, config *rest.Config) ([]*fleet.CRD, error) {
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	headers, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	contents, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	crds := []*fleet.CRD{}
	for _, kind := range []string{hypershift.HostedCluster, hypershift.NodePool} {
		name := schema.CRDName(kind)
		header, err := headers.Resource(CRDs).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		decode := func() (map[string]any, error) {
			crd, err := contents.Resource(CRDs).Get(context.WithoutCancel(ctx), name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return crd.Object, nil
		}
		digest := fmt.Sprint(header.UID, header.Generation)
		crds = append(crds, &fleet.CRD{Name: name, File: "the cluster", Digest: digest, Decode: decode})
	}
	return crds, nil
}
