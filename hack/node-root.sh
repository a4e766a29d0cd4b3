#!/usr/bin/env bash
# Prints a directory that holds a small Debian system for test/systemd to boot, building it on first use.
# With --check it builds nothing, and only fails with the reason if those tests cannot run here.
set -euo pipefail

need() {
  echo "need $1" >&2
  exit 1
}
[ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || need "root on Linux"
command -v systemd-nspawn >/dev/null || need "systemd-nspawn, from Debian's package systemd-container"
command -v mmdebstrap >/dev/null || need "mmdebstrap"
unshare --mount --pid --fork --mount-proc true 2>/dev/null || need "the right to make namespaces"

packages=systemd,dbus,p11-kit,podman
# shellcheck disable=SC2016 # apt expands these
read -r mirror suite < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Label: Debian' | sort -k2 -u) || true
[ -n "${suite:-}" ] || need "a Debian mirror that apt knows; run apt-get update on a Debian system"
[ "${1:-}" != --check ] || exit 0

cache=${XDG_CACHE_HOME:-$HOME/.cache}/gitsync-dev
root=$cache/node-root-$suite-${packages//,/-}
mkdir -p "$cache"

# The root gets its name only when it is whole, so an interrupted build is never taken for a finished one.
exec 9>"$root.lock"
flock 9
if [ ! -d "$root" ]; then
  echo "Building a Debian root for the tests under systemd; this happens once." >&2
  rm -rf --one-file-system "$root.partial"
  # In a mount namespace of its own, so that a killed build leaves no /proc mounted.
  # debootstrap will not do: it cannot resolve podman's dependencies.
  unshare --mount mmdebstrap --variant=essential --format=directory --include="$packages" \
    "$suite" "$root.partial" "$mirror" >"$root.log" 2>&1 || { tail -n 20 "$root.log" >&2; exit 1; }
  mv "$root.partial" "$root"
fi
echo "$root"
