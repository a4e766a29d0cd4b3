# Prometheus rules for gitsync. Every replica exports the same gauges, hence the max.
groups:
- name: gitsync
  rules:
  - alert: GitsyncHasNoLeader
    expr: (sum(gitsync_leader) or vector(0)) == 0
    for: 5m
    annotations: {summary: No gitsync replica leads, so nothing is applied.}
  - alert: GitsyncCannotReadGit
    expr: min(gitsync_source_readable) == 0
    for: 15m
    annotations: {summary: The newest revision cannot be fetched or read. gitsync status says why.}
  - alert: GitsyncPassesFail
    expr: sum(rate(gitsync_passes_total{result="error"}[5m])) > 0
    for: 15m
    annotations: {summary: gitsync cannot use the management cluster. See its log.}
  - alert: GitsyncCannotSeeTheCluster
    expr: min(gitsync_api_server_reachable) == 0
    for: 5m
    annotations: {summary: A replica cannot reach the API server or read its records. Its status page says why.}
  - alert: GitsyncOverdue
    expr: max by (activity) (gitsync_overdue) > 0
    for: 5m
    annotations: {summary: "A {{ $labels.activity }} has been running for too long, so new commits wait."}
  - alert: GitsyncGuardRefusedAWrite
    expr: sum(increase(gitsync_guard_refusals_total[1h])) > 0
    annotations: {summary: The guard stopped a write that would have rolled nodes unadmitted. gitsync status names it.}
  - alert: GitsyncErrors
    expr: max(gitsync_errors) > 0
    for: 15m
    annotations: {summary: An error holds back a cluster. gitsync status names it.}
  - alert: GitsyncRolloutStuck
    expr: max(gitsync_rollouts_stuck) > 0
    annotations: {summary: A rollout is stuck, and no other starts until it is fixed or reverted.}
  - alert: GitsyncAwaitsApproval
    expr: max(gitsync_rollouts_waiting{reason="approval"}) > 0
    for: 24h
    annotations: {summary: A rollout has waited a day for gitsync approve.}
  - alert: GitsyncRotationPending
    expr: max(gitsync_rotations_pending) > 0
    for: 30m
    annotations: {summary: A new pull secret or CA has not arrived, and new nodes may fail to boot.}
  - alert: GitsyncDrift
    expr: max(gitsync_drifted_objects) > 0
    for: 1h
    annotations: {summary: Objects differ from Git and were not corrected.}
  - alert: GitsyncCertificateExpires
    expr: min by (cluster, object) (gitsync_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
    annotations: {summary: "A certificate in {{ $labels.object }} expires within 14 days."}
