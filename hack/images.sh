#!/usr/bin/env bash
# Builds the two images from binaries, and saves each as an archive that podman load and docker load take.
# Usage: hack/images.sh BINARIES ARCHITECTURE VERSION OUTPUT
set -euo pipefail
binaries=$1 architecture=$2 version=$3 output=$4

# No step runs a program, so the plainest storage and isolation do, and work inside a container too.
storage=$(mktemp -d)
trap 'rm -rf "$storage"' EXIT
build() { buildah --root "$storage/root" --runroot "$storage/run" --storage-driver vfs "$@"; }

for target in gitsync agent; do
  name=gitsync
  [ $target = gitsync ] || name=gitsync-agent
  archive=$output/${name}_${version}_image_$architecture.tar
  build bud --quiet --isolation chroot --os linux --arch "$architecture" --build-arg "BASE=${BASE:-scratch}" \
    --file "$(dirname "$0")/../Containerfile" --target $target --tag "localhost/$name:$version" "$binaries" >/dev/null
  rm -f "$archive"
  build push --quiet "localhost/$name:$version" "docker-archive:$archive:localhost/$name:$version"
  gzip -f "$archive"
  echo "$archive.gz"
done
