#!/usr/bin/env bash
# Builds the release archives and the images into dist/. The Makefile sets VERSION and LDFLAGS.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v buildah >/dev/null || { echo "make dist needs buildah, for the images." >&2; exit 1; }
rm -rf dist
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  name=gitsync_${VERSION}_${platform/\//_}
  commands=(./cmd/gitsync)
  [[ $platform != linux/* ]] || commands+=(./cmd/gitsync-agent)
  echo "Building $name"
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -ldflags "$LDFLAGS" -o "dist/$name/" "${commands[@]}"
  [[ $platform != linux/* ]] || hack/images.sh "dist/$name" "${platform#*/}" "$VERSION" dist
  cp -R LICENSE README.md CHANGELOG.md docs deploy examples "dist/$name/"
  tar -C dist -czf "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum ./*.tar.gz; else shasum -a 256 ./*.tar.gz; fi >SHA256SUMS
cat SHA256SUMS
