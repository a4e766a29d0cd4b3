package testenv

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// RandomImage returns a small image that no other call does.
func RandomImage(t testing.TB) v1.Image {
	t.Helper()
	image, err := random.Image(256, 1)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

// ReleaseImage returns an image that lists components, given by name, as an OpenShift release does.
func ReleaseImage(t testing.TB, components map[string]string) v1.Image {
	t.Helper()
	var tags []any
	for _, name := range slices.Sorted(maps.Keys(components)) {
		tags = append(tags, tree.Map{"name": name, "from": tree.Map{"kind": "DockerImage", "name": components[name]}})
	}
	stream := tree.Map{"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "spec": tree.Map{"tags": tags}}
	return WithFile(t, RandomImage(t), "release-manifests/image-references", []byte(tree.JSON(stream)))
}

// WithFile returns the image with one more layer, which holds one file.
func WithFile(t testing.TB, image v1.Image, path string, content []byte) v1.Image {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	check(files.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(content))}))
	_, err := files.Write(content)
	check(err)
	check(files.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	})
	check(err)
	image, err = mutate.AppendLayers(image, layer)
	check(err)
	return image
}
