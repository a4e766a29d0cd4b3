package preflight

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const (
	// listPath is where a release image lists its components, as an ImageStream.
	listPath = "release-manifests/image-references"
	// bootComponent is the first that a new node pulls.
	bootComponent = "machine-config-operator"
	// An official release keeps all its components in one repository. Of any other, only so many are tried.
	mostRepositories = 4
)

var errNoList = errors.New("it is not a list of images")

// componentsOf returns one component from each repository of a release, or none if the image lists none.
// Its error is fit to be shown.
func (c *Checker) componentsOf(ctx context.Context, node access, release name.Reference) ([]string, error) {
	type outcome struct {
		components []string
		err        error
	}
	key := "read " + node.keyFor(release)
	result, _, _ := c.asking.Do(key, func() (any, error) {
		if cached, ok := c.answers.Get(key); ok {
			return cached, nil
		}
		reading, cancel := context.WithTimeout(ctx, c.limits.readTime)
		defer cancel()
		components, err := c.readRelease(reading, node, release)
		read := outcome{components, showable(reading, release, err)}
		if ctx.Err() == nil {
			c.answers.Add(key, read, remembered)
		}
		return read, nil
	})
	return result.(outcome).components, result.(outcome).err
}

// showable replaces an error by one that quotes no registry.
func showable(ctx context.Context, release name.Reference, err error) error {
	switch {
	case err == nil || errors.Is(err, errNoList):
		return err
	case errors.Is(err, errTooLarge):
		return errTooLarge
	case ctx.Err() != nil:
		return errors.New("that takes too long")
	}
	if given := replyTo(release, err); given.kind != unreachable {
		return errors.New(given.detail)
	}
	return errors.New("a layer cannot be fetched or unpacked")
}

func (c *Checker) readRelease(ctx context.Context, node access, release name.Reference) ([]string, error) {
	// Manifests are held in memory, so they get a small budget. Layers are only streamed.
	connection := node.connect(c.limits.askBytes)
	defer connection.CloseIdleConnections()
	manifest, err := remote.Get(release, connection.options(ctx, credential(node.pullSecret, release.Context()))...)
	if err != nil {
		return nil, err
	}
	// The digest is that of what arrived, so one cluster's registry cannot answer for another's.
	if cached, ok := c.answers.Get(manifest.Digest); ok {
		return cached.([]string), nil
	}
	image, err := anyArchitecture(manifest)
	if err != nil {
		return nil, err
	}
	layers, err := image.Layers()
	if err != nil {
		return nil, err
	}
	connection.bytesLeft.Store(c.limits.readBytes)
	list, err := findList(layers, c.limits)
	if err != nil {
		return nil, err
	}
	components, err := onePerRepository(list)
	if err == nil {
		c.answers.Add(manifest.Digest, components, componentsRemembered)
	}
	return components, err
}

// anyArchitecture returns an image of a release. All its architectures keep their components in the same places.
func anyArchitecture(manifest *remote.Descriptor) (v1.Image, error) {
	if !manifest.MediaType.IsIndex() {
		return manifest.Image()
	}
	index, err := manifest.ImageIndex()
	if err != nil {
		return nil, err
	}
	children, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, child := range children.Manifests {
		if child.MediaType.IsImage() {
			return index.Image(child.Digest)
		}
	}
	return nil, errNoList
}

// findList returns the list from the topmost layer that has one, or nil.
func findList(layers []v1.Layer, limits limits) ([]byte, error) {
	var unpackedLeft atomic.Int64
	unpackedLeft.Store(limits.unpackedBytes)
	for _, layer := range slices.Backward(layers) {
		if list, err := listIn(layer, &unpackedLeft, limits.listBytes); list != nil || err != nil {
			return list, err
		}
	}
	return nil, nil
}

// listIn reads only gzip, which releases use. With zstd, the layer itself would say how much memory it gets.
func listIn(layer v1.Layer, unpackedLeft *atomic.Int64, mostBytes int64) (list []byte, err error) {
	packed, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	archive := limited{unpacked, unpackedLeft}
	files := tar.NewReader(archive)
	for {
		file, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			// The library checks a layer's digest only at its very end.
			_, err = io.Copy(io.Discard, archive)
			return list, err
		case err != nil:
			return nil, err
		case path.Clean("/"+file.Name) != "/"+listPath:
		case file.Size > mostBytes:
			return nil, errTooLarge
		default:
			if list, err = io.ReadAll(files); err != nil {
				return nil, err
			}
		}
	}
}

// onePerRepository picks the components to try, since registries grant access by repository.
func onePerRepository(list []byte) ([]string, error) {
	if list == nil {
		return nil, nil
	}
	type component struct {
		Name string
		From struct{ Name string }
	}
	var stream struct{ Spec struct{ Tags []component } }
	if json.Unmarshal(list, &stream) != nil {
		return nil, errNoList
	}
	all := stream.Spec.Tags
	if i := slices.IndexFunc(all, func(c component) bool { return c.Name == bootComponent }); i > 0 {
		all[0], all[i] = all[i], all[0]
	}
	var images, repositories []string
	for _, listed := range all {
		reference, err := name.ParseReference(listed.From.Name)
		if err == nil && len(images) < mostRepositories && !slices.Contains(repositories, reference.Context().Name()) {
			images, repositories = append(images, listed.From.Name), append(repositories, reference.Context().Name())
		}
	}
	if len(images) == 0 {
		return nil, errNoList
	}
	return images, nil
}
