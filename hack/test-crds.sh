#!/usr/bin/env bash
# Runs the tests that ask testenv for HyperShift's current CRDs.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${GITSYNC_TEST_CRDS:?set it to cmd/install/assets/crds in a checkout of HyperShift}"

KUBEBUILDER_ASSETS=$(hack/servers.sh)
export KUBEBUILDER_ASSETS

# This package holds its own tables against the CRDs throughout.
go test -count=1 ./internal/model/hypershift

asks='testenv\.(Need)?CurrentCRDs\('
files=$(grep -rlE --include='*_test.go' "$asks" pkg test)
# shellcheck disable=SC2086 # No path has a space.
tests=$(asks=$asks awk -F'[ (]' '/^func / { name = $2 } $0 ~ ENVIRON["asks"] { print name }' $files | sort -u | paste -sd'|' -)
# shellcheck disable=SC2046,SC2086
go test -count=1 -timeout 30m -run "^($tests)\$" $(dirname $files | sort -u | sed 's|^|./|')
