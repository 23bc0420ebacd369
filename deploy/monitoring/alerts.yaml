# Alert rules for pvebox. docs/metrics.md says what to do about each.
#
# Rules that wait long drop the target's labels and look back a few minutes, so
# that a restart or a new pod does not start their wait again.
groups:
  - name: pvebox
    rules:
      - alert: PveboxDown
        expr: up{job="pvebox"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "pvebox at {{ $labels.instance }} cannot be scraped"

      # A timer has no target, but its textfile has the build's series.
      - alert: PveboxAbsent
        expr: absent(up{job="pvebox"}) and on () absent(pvebox_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target and no metrics of pvebox"

      - alert: PveboxClusterAbsent
        expr: max by (cluster) (max_over_time(pvebox_sync_interval_seconds[1d])) unless on (cluster) pvebox_sync_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No pvebox reports on {{ $labels.cluster }} any more"

      - alert: PveboxSyncStale
        expr: max by (cluster) (time() - pvebox_sync_last_success_timestamp_seconds - 2 * pvebox_sync_interval_seconds) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Passes over {{ $labels.cluster }} fail or do not run"

      - alert: PveboxGuardHold
        expr: max by (cluster) (pvebox_guard_held_changes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A guard holds {{ $value }} changes in {{ $labels.cluster }}"

      - alert: PveboxObjectFailed
        expr: max by (cluster, key, name) (pvebox_object_problem{status="failed"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} ({{ $labels.key }}) in {{ $labels.cluster }} fails to sync"

      - alert: PveboxObjectHeld
        expr: max by (cluster, key, name, status) (max_over_time(pvebox_object_problem{status=~"conflict|drifted|blocked"}[10m]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} ({{ $labels.key }}) in {{ $labels.cluster }} is held: {{ $labels.status }}"

      - alert: PveboxRebootPending
        expr: max by (cluster, key, name) (max_over_time(pvebox_object_problem{status="pending-reboot"}[30m]))
        for: 7d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} ({{ $labels.key }}) in {{ $labels.cluster }} has needed a restart for a week"

      - alert: PveboxTokenExpiring
        expr: min by (cluster, side) (pvebox_token_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.side }} token for {{ $labels.cluster }} expires within 14 days"

      - alert: PveboxConfigNotReloaded
        expr: pvebox_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pvebox at {{ $labels.instance }} refused its new config"

      - alert: PveboxWebhookRefused
        expr: increase(pvebox_webhooks_total{result="bad_signature"}[30m]) > 0
        labels: {severity: info}
        annotations:
          summary: "pvebox at {{ $labels.instance }} gets webhooks with a wrong signature"
