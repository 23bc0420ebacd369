rule_files: [alerts.yaml]
evaluation_interval: 5m

tests:
  - name: stale goes by each cluster's own schedule
    interval: 1m
    input_series:
      - {series: 'pvebox_sync_last_success_timestamp_seconds{cluster="stuck"}', values: 0+60x10 600x60}
      - {series: 'pvebox_sync_interval_seconds{cluster="stuck"}', values: 60x70}
      - {series: 'pvebox_sync_last_success_timestamp_seconds{cluster="fine"}', values: 0+60x70}
      - {series: 'pvebox_sync_interval_seconds{cluster="fine"}', values: 60x70}
      - {series: 'pvebox_sync_last_success_timestamp_seconds{cluster="daily"}', values: 1x70}
      - {series: 'pvebox_sync_interval_seconds{cluster="daily"}', values: 86400x70}
    alert_rule_test:
      - {eval_time: 25m, alertname: PveboxSyncStale}
      - eval_time: 60m
        alertname: PveboxSyncStale
        exp_alerts:
          - exp_labels: {severity: critical, cluster: stuck}
            exp_annotations:
              summary: Passes over stuck fail or do not run
              description: The status page has the error. Run pvebox doctor.

  - name: a guard's hold fires until it is accepted
    interval: 1m
    input_series:
      - {series: 'pvebox_guard_held_changes{cluster="prod"}', values: 0x4 14x20 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: PveboxGuardHold}
      - eval_time: 15m
        alertname: PveboxGuardHold
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod}
            exp_annotations:
              summary: A guard holds 14 changes in prod
              description: Read pvebox plan, and accept its hash or remove the cause.
      - {eval_time: 35m, alertname: PveboxGuardHold}

  - name: failed and held objects are named, but not a passing failure
    interval: 1m
    input_series:
      - {series: 'pvebox_object_problem{cluster="prod",key="qemu/101",name="db",status="failed"}', values: 1x70}
      - {series: 'pvebox_object_problem{cluster="prod",key="qemu/102",name="web",status="failed"}', values: _x15 1x6 stale}
      - {series: 'pvebox_object_problem{cluster="prod",key="lxc/103",name="mail",status="conflict"}', values: 1x70}
    alert_rule_test:
      - eval_time: 20m
        alertname: PveboxObjectFailed
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, key: qemu/101, name: db}
            exp_annotations:
              summary: db (qemu/101) in prod fails to sync
              description: Read its sync message in NetBox.
      - {eval_time: 55m, alertname: PveboxObjectHeld}
      - eval_time: 65m
        alertname: PveboxObjectHeld
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, key: lxc/103, name: mail, status: conflict}
            exp_annotations:
              summary: "mail (lxc/103) in prod is held: conflict"
              description: Run pvebox explain with its name.

  - name: a pending reboot keeps its age when the pod is replaced
    interval: 5m
    input_series:
      - {series: 'pvebox_object_problem{cluster="prod",key="qemu/101",name="db",status="pending-reboot",pod="a"}', values: 1x1000 stale}
      - {series: 'pvebox_object_problem{cluster="prod",key="qemu/101",name="db",status="pending-reboot",pod="b"}', values: _x1004 1x1100}
    alert_rule_test:
      - {eval_time: 6d, alertname: PveboxRebootPending}
      - eval_time: 7d1h
        alertname: PveboxRebootPending
        exp_alerts:
          - exp_labels: {severity: info, cluster: prod, key: qemu/101, name: db}
            exp_annotations:
              summary: db (qemu/101) in prod has needed a restart for a week
              description: Restart it, or add reboot to push.allow.

  - name: a token warns two weeks ahead
    interval: 1m
    input_series:
      # 14 days and 30 minutes after the start.
      - {series: 'pvebox_token_expiry_timestamp_seconds{cluster="prod",side="proxmox"}', values: 1211400x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: PveboxTokenExpiring}
      - eval_time: 35m
        alertname: PveboxTokenExpiring
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, side: proxmox}
            exp_annotations:
              summary: The proxmox token for prod expires within 14 days
              description: Write a new one to its token file, or extend its Proxmox user.

  - name: the process itself
    interval: 1m
    input_series:
      - {series: 'up{job="pvebox",instance="a"}', values: 1x9 0x20}
      - {series: 'up{job="other",instance="b"}', values: 0x30}
      - {series: 'pvebox_config_last_reload_successful{instance="c"}', values: 1x9 0x20}
      - {series: 'pvebox_webhooks_total{instance="c",result="bad_signature"}', values: 0x9 3x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: PveboxDown}
      - {eval_time: 5m, alertname: PveboxConfigNotReloaded}
      - {eval_time: 5m, alertname: PveboxWebhookRefused}
      - eval_time: 20m
        alertname: PveboxDown
        exp_alerts:
          - exp_labels: {severity: critical, job: pvebox, instance: a}
            exp_annotations:
              summary: pvebox at a cannot be scraped
              description: Read the service's log.
      - eval_time: 20m
        alertname: PveboxConfigNotReloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: pvebox at c refused its new config
              description: Fix the file before the next restart, which would fail.
      - eval_time: 20m
        alertname: PveboxWebhookRefused
        exp_alerts:
          - exp_labels: {severity: info, instance: c, result: bad_signature}
            exp_annotations:
              summary: pvebox at c gets webhooks with a wrong signature
              description: Run pvebox doctor.

  - name: a target that discovery has dropped
    interval: 1m
    input_series:
      - {series: 'up{job="pvebox",instance="a"}', values: 1x9 stale}
      - {series: 'pvebox_build_info{job="pvebox",instance="a"}', values: 1x9 stale}
      - {series: 'up{job="other",instance="b"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PveboxAbsent}
      - eval_time: 25m
        alertname: PveboxAbsent
        exp_alerts:
          - exp_labels: {severity: critical, job: pvebox}
            exp_annotations:
              summary: Prometheus has no target and no metrics of pvebox
              description: Check the scrape config, and that the service or pod exists.

  - name: a timer has no target of its own
    interval: 1m
    input_series:
      - {series: 'pvebox_build_info{job="node",instance="a"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: PveboxAbsent}

  - name: one of several targets goes, and another is only replaced
    interval: 1m
    input_series:
      - {series: 'pvebox_sync_interval_seconds{cluster="lost",pod="a"}', values: 60x9 stale}
      - {series: 'pvebox_sync_interval_seconds{cluster="moved",pod="b"}', values: 60x9 stale}
      - {series: 'pvebox_sync_interval_seconds{cluster="moved",pod="c"}', values: _x14 60x1600}
    alert_rule_test:
      - {eval_time: 15m, alertname: PveboxClusterAbsent}
      - eval_time: 35m
        alertname: PveboxClusterAbsent
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lost}
            exp_annotations:
              summary: No pvebox reports on lost any more
              description: Check the pvebox that had it. If you removed or renamed the cluster, silence this; it ends after a day.
      - {eval_time: 25h, alertname: PveboxClusterAbsent}

  - name: backups and replication, across a new pod
    interval: 1m
    input_series:
      - {series: 'pvebox_backup_guests{cluster="lab",state="ok",pod="a"}', values: 9x1500}
      - {series: 'pvebox_backup_guests{cluster="lab",state="scheduled",pod="a"}', values: 9x1500}
      - {series: 'pvebox_backup_guests{cluster="lab",state="failed",pod="a"}', values: 0x9 2x50 0x9}
      - {series: 'pvebox_backup_guests{cluster="lab",state="overdue",pod="a"}', values: 3x29 stale}
      - {series: 'pvebox_backup_guests{cluster="lab",state="overdue",pod="b"}', values: _x35 3x60}
      - {series: 'pvebox_backup_guests{cluster="lab",state="none",pod="a"}', values: 4x1500}
      - {series: 'pvebox_replication_guests{cluster="lab",state="ok"}', values: 5x60}
      - {series: 'pvebox_replication_guests{cluster="lab",state="failing"}', values: 1x60}
      - {series: 'pvebox_replication_guests{cluster="recovers",state="failing"}', values: 1x29 0x30}
      - {series: 'pvebox_facts_unread{cluster="lab",group="backups"}', values: 1x400}
      - {series: 'pvebox_facts_unread{cluster="lab",group="ha"}', values: 1x59 0x340}
    alert_rule_test:
      - {eval_time: 20m, alertname: PveboxBackupFailed}
      - eval_time: 30m
        alertname: PveboxBackupFailed
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab}
            exp_annotations:
              summary: "The last backup failed for 2 of the guests in lab"
              description: Read the log of the vzdump task in Proxmox.
      - {eval_time: 65m, alertname: PveboxBackupFailed}
      - {eval_time: 55m, alertname: PveboxBackupOverdue}
      - eval_time: 65m
        alertname: PveboxBackupOverdue
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab}
            exp_annotations:
              summary: "A backup is overdue for 3 of the guests in lab"
              description: Check that the job ran, and that the guest's node was up.
      - {eval_time: 23h, alertname: PveboxBackupNotScheduled}
      - eval_time: 25h
        alertname: PveboxBackupNotScheduled
        exp_alerts:
          - exp_labels: {severity: info, cluster: lab}
            exp_annotations:
              summary: "No backup job covers 4 of the guests in lab"
              description: Add them to a job, or drop this rule if that is intended.
      - {eval_time: 30m, alertname: PveboxReplicationFailing}
      - eval_time: 40m
        alertname: PveboxReplicationFailing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab}
            exp_annotations:
              summary: "Replication fails for 1 of the guests in lab"
              description: Read the job's log in Proxmox.
      - {eval_time: 5h, alertname: PveboxFactsUnread}
      - eval_time: 390m
        alertname: PveboxFactsUnread
        exp_alerts:
          - exp_labels: {severity: info, cluster: lab, group: backups}
            exp_annotations:
              summary: "Facts of the group backups in lab cannot be read, and may be out of date"
              description: The status page has the reason. Grant the right that pvebox doctor names, or skip the group.

  - name: storages, and a snapshot that turns 30 days old after ten minutes
    interval: 1m
    input_series:
      - {series: 'pvebox_storage_size_bytes{cluster="lab",storage="nfs"}', values: 100x60}
      - {series: 'pvebox_storage_used_bytes{cluster="lab",storage="nfs"}', values: 88x60}
      - {series: 'pvebox_storage_size_bytes{cluster="lab",storage="local",node="pve1"}', values: 100x60}
      - {series: 'pvebox_storage_used_bytes{cluster="lab",storage="local",node="pve1"}', values: 80x39 97x20}
      - {series: 'pvebox_storage_size_bytes{cluster="lab",storage="sizeless"}', values: 0x60}
      - {series: 'pvebox_storage_used_bytes{cluster="lab",storage="sizeless"}', values: 5x60}
      - {series: 'pvebox_snapshot_oldest_timestamp_seconds{cluster="lab"}', values: -2591400+0x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: PveboxStorageNearlyFull}
      - eval_time: 35m
        alertname: PveboxStorageNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, storage: nfs}
            exp_annotations:
              summary: "nfs in lab is 88% full"
              description: Free or add space.
      - {eval_time: 42m, alertname: PveboxStorageFull}
      - eval_time: 50m
        alertname: PveboxStorageFull
        exp_alerts:
          - exp_labels: {severity: critical, cluster: lab, storage: local, node: pve1}
            exp_annotations:
              summary: "local on pve1 in lab is 97% full"
              description: Free or add space before its guests stop.
      - {eval_time: 5m, alertname: PveboxSnapshotOld}
      - eval_time: 15m
        alertname: PveboxSnapshotOld
        exp_alerts:
          - exp_labels: {severity: info, cluster: lab}
            exp_annotations:
              summary: "A snapshot in lab is over 30 days old"
              description: Find it on the status page, and delete it.
