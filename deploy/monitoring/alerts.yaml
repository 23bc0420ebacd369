# Alert rules for pvebox. The description of each says what to do.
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
          description: "Read the service's log."

      # A timer has no target, but its textfile has the build's series.
      - alert: PveboxAbsent
        expr: absent(up{job="pvebox"}) and on () absent(pvebox_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target and no metrics of pvebox"
          description: "Check the scrape config, and that the service or pod exists."

      - alert: PveboxClusterAbsent
        expr: max by (cluster) (max_over_time(pvebox_sync_interval_seconds[1d])) unless on (cluster) pvebox_sync_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No pvebox reports on {{ $labels.cluster }} any more"
          description: "Check the pvebox that had it. If you removed or renamed the cluster, silence this; it ends after a day."

      - alert: PveboxSyncStale
        expr: max by (cluster) (time() - pvebox_sync_last_success_timestamp_seconds - 2 * pvebox_sync_interval_seconds) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Passes over {{ $labels.cluster }} fail or do not run"
          description: "The status page has the error. Run pvebox doctor."

      - alert: PveboxGuardHold
        expr: max by (cluster) (pvebox_guard_held_changes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A guard holds {{ $value }} changes in {{ $labels.cluster }}"
          description: "Read pvebox plan, and accept its hash or remove the cause."

      - alert: PveboxObjectFailed
        expr: max by (cluster, key, name) (pvebox_object_problem{status="failed"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} ({{ $labels.key }}) in {{ $labels.cluster }} fails to sync"
          description: "Read its sync message in NetBox."

      - alert: PveboxObjectHeld
        expr: max by (cluster, key, name, status) (max_over_time(pvebox_object_problem{status=~"conflict|drifted|blocked"}[10m]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} ({{ $labels.key }}) in {{ $labels.cluster }} is held: {{ $labels.status }}"
          description: "Run pvebox explain with its name."

      - alert: PveboxRebootPending
        expr: max by (cluster, key, name) (max_over_time(pvebox_object_problem{status="pending-reboot"}[30m]))
        for: 7d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} ({{ $labels.key }}) in {{ $labels.cluster }} has needed a restart for a week"
          description: "Restart it, or add reboot to push.allow."

      - alert: PveboxTokenExpiring
        expr: min by (cluster, side) (pvebox_token_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.side }} token for {{ $labels.cluster }} expires within 14 days"
          description: "Write a new one to its token file, or extend its Proxmox user."

      - alert: PveboxConfigNotReloaded
        expr: pvebox_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pvebox at {{ $labels.instance }} refused its new config"
          description: "Fix the file before the next restart, which would fail."

      - alert: PveboxWebhookRefused
        expr: increase(pvebox_webhooks_total{result="bad_signature"}[30m]) > 0
        labels: {severity: info}
        annotations:
          summary: "pvebox at {{ $labels.instance }} gets webhooks with a wrong signature"
          description: "Run pvebox doctor."

  # These are about the clusters themselves. The status page and NetBox name the guests.
  - name: pvebox-facts
    rules:
      - alert: PveboxBackupFailed
        expr: max by (cluster) (last_over_time(pvebox_backup_guests{state="failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last backup failed for {{ $value }} of the guests in {{ $labels.cluster }}"
          description: "Read the log of the vzdump task in Proxmox."

      - alert: PveboxBackupOverdue
        expr: max by (cluster) (last_over_time(pvebox_backup_guests{state="overdue"}[10m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A backup is overdue for {{ $value }} of the guests in {{ $labels.cluster }}"
          description: "Check that the job ran, and that the guest's node was up."

      - alert: PveboxBackupNotScheduled
        expr: max by (cluster) (last_over_time(pvebox_backup_guests{state="none"}[30m])) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "No backup job covers {{ $value }} of the guests in {{ $labels.cluster }}"
          description: "Add them to a job, or drop this rule if that is intended."

      - alert: PveboxSnapshotOld
        expr: time() - min by (cluster) (pvebox_snapshot_oldest_timestamp_seconds) > 30 * 86400
        labels: {severity: info}
        annotations:
          summary: "A snapshot in {{ $labels.cluster }} is over 30 days old"
          description: "Find it on the status page, and delete it."

      # Proxmox tries again after 5, 10 and 15 minutes.
      - alert: PveboxReplicationFailing
        expr: max by (cluster) (last_over_time(pvebox_replication_guests{state="failing"}[10m])) > 0
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "Replication fails for {{ $value }} of the guests in {{ $labels.cluster }}"
          description: "Read the job's log in Proxmox."

      - alert: PveboxStorageNearlyFull
        expr: max by (cluster, storage, node) (last_over_time(pvebox_storage_used_bytes[10m]) / (last_over_time(pvebox_storage_size_bytes[10m]) > 0)) >= 0.85
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.storage }}{{ with $labels.node }} on {{ . }}{{ end }} in {{ $labels.cluster }} is {{ $value | humanizePercentage }} full"
          description: "Free or add space."

      - alert: PveboxStorageFull
        expr: max by (cluster, storage, node) (pvebox_storage_used_bytes / (pvebox_storage_size_bytes > 0)) >= 0.95
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.storage }}{{ with $labels.node }} on {{ . }}{{ end }} in {{ $labels.cluster }} is {{ $value | humanizePercentage }} full"
          description: "Free or add space before its guests stop."

      - alert: PveboxFactsUnread
        expr: max by (cluster, group) (last_over_time(pvebox_facts_unread[30m])) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "Facts of the group {{ $labels.group }} in {{ $labels.cluster }} cannot be read, and may be out of date"
          description: "The status page has the reason. Grant the right that pvebox doctor names, or skip the group."
