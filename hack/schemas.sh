#!/usr/bin/env bash
# Downloads the Go modules that hold the CRDs of Route, ServiceMonitor and PrometheusRule, for the test of deploy/openshift.
set -euo pipefail
cd /

go mod download \
  github.com/openshift/api@v0.0.0-20250609083529-2b129d95495e \
  github.com/prometheus-operator/prometheus-operator@v0.92.1
