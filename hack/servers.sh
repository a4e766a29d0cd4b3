#!/usr/bin/env bash
# Prints a directory that holds kube-apiserver, etcd and kubectl, fetching them on first use.
set -euo pipefail

if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
  echo "$KUBEBUILDER_ASSETS"
  exit
fi

kubernetes=1.34
top=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gitsync-dev
mkdir -p "$cache"

if ! command -v micromamba >/dev/null; then
  exec go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 \
    use "$kubernetes.x" --bin-dir "$cache/envtest" -p path
fi

prefix=$cache/kubernetes-$kubernetes
if [ ! -x "$prefix/bin/etcd" ]; then
  echo "Fetching kube-apiserver $kubernetes and building etcd; this happens once." >&2
  micromamba create -q -y -p "$prefix" -c conda-forge \
    "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" >&2
  # conda-forge's etcd is 3.4, which cannot serve the watches that current clients use.
  CGO_ENABLED=0 go -C "$top/tools/etcd" build -o "$prefix/bin/etcd" go.etcd.io/etcd/server/v3 >&2
fi
echo "$prefix/bin"
