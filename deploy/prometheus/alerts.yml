# Alerts for a scrape job named "zipperd". The thresholds suit the default flush.interval_s and backup.interval_s.
# Nodes with the same job and namespace count as one cluster. For several there, add a label to each (job, namespace).
# After an edit: promtool test rules alerts_test.yml
groups:
  - name: zipperd
    rules:
      # An average, so that a service that starts and exits again and again counts as down.
      # It leaves out a node whose cluster goes on without it.
      - alert: ZipperdDown
        expr: >-
          avg_over_time(up{job="zipperd"}[5m]) < 0.5
          unless (last_over_time(zipperd_shards[1w])
          and on (job, namespace) (avg_over_time(up[5m]) >= 0.5 and last_over_time(zipperd_shards[5m])))
          or absent(up{job="zipperd"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "zipperd is not answering, so its tables are not being updated"

      # It covers the whole list of problems except advice. Every node reports most of its cluster's, so those are made one.
      - alert: ZipperdProblem
        expr: >-
          (zipperd_problems{code!="no_backup", code!="invalid_values", code!="expired_changes", code!="rebuild_unfinished"} unless ignoring (code, table) zipperd_shards
          or max by (job, namespace, code, table)
          (zipperd_problems{code!="no_backup", code!="invalid_values", code!="expired_changes", code!="rebuild_unfinished"} and ignoring (code, table) zipperd_shards)) > 0
        for: 5m
        labels:
          severity: >-
            {{ if match "^(dead_letters|missing_field|new_field|new_snapshot|truncate_ignored|unused_setting|watermark_stuck)$" $labels.code
            }}warning{{ else }}critical{{ end }}
        annotations:
          summary: >-
            zipperd has the problem {{ $labels.code }}{{ with $labels.table }} in {{ . }}{{ end }};
            `zipperd status` has the next step

      # A node does not answer while it hands over its shards, which `for` waits out.
      - alert: ZipperdNodeDown
        expr: avg_over_time(up{job="zipperd"}[5m]) < 0.5 and last_over_time(zipperd_shards[1w])
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A node of the cluster is not answering"

      # A shard that is still opening counts. So do all, when no node has a series for any.
      - alert: ZipperdShardUnowned
        expr: >-
          (max by (job, namespace) (zipperd_shards)
          - sum by (job, namespace) (max by (job, namespace, shard) (zipperd_shard_owner))
          or max by (job, namespace) (zipperd_shards)) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "No node has opened {{ $value }} of the shards, so their rows are not being updated"

      # A count, not a sum: each claim closes the shard on the other node.
      - alert: ZipperdShardContested
        expr: count by (job, namespace, shard) (zipperd_shard_owner) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} nodes claim shard {{ $labels.shard }}"

      - alert: ZipperdKafkaUnreachable
        expr: zipperd_kafka_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "zipperd cannot reach Kafka; /readyz has the reason"

      - alert: ZipperdLagging
        expr: max without (partition) (zipperd_consumer_lag_seconds) > 600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "zipperd is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}"

      # Not an increase: a gap is mostly met at a start, ahead of the first scrape. A restart clears it.
      - alert: ZipperdMissedMessages
        expr: zipperd_missed_messages_total > 0
        labels: { severity: critical }
        annotations:
          summary: "Kafka deleted {{ $value }} messages before zipperd read them, so history has a gap"

      - alert: ZipperdRejecting
        expr: increase(zipperd_rejected_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages are becoming dead letters, with the cause {{ $labels.cause }}"

      - alert: ZipperdFlushFailing
        expr: increase(zipperd_flush_failures_total[5m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Flushes keep failing; /readyz has the reason"

      - alert: ZipperdFilesStale
        expr: zipperd_unflushed_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Changes have waited {{ $value | humanizeDuration }} to be written to the files"

      # This is what shows a stopped connector, which leaves no lag. A table with no watermark yet reports 0.
      # Every node reports its cluster's watermark, so those are made one.
      - alert: ZipperdWatermarkStuck
        expr: >-
          time() - (zipperd_watermark_timestamp_seconds unless ignoring (table) zipperd_shards
          or max by (job, namespace, table) (zipperd_watermark_timestamp_seconds and ignoring (table) zipperd_shards))
          > 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The watermark of {{ $labels.table }} is over an hour old, so its days are not completing"

      - alert: ZipperdLateChanges
        expr: increase(zipperd_late_changes_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A day of {{ $labels.table }} changed after it was complete; run the jobs that read it again"

      - alert: ZipperdBackupFailing
        expr: increase(zipperd_backup_failures_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A backup of the state failed; the log has the reason"

      # The time is 0 from a start until its first backup, which `for` waits out. A node with no open shard makes none.
      - alert: ZipperdBackupOverdue
        expr: >-
          time() - zipperd_backup_timestamp_seconds > 7200
          unless (zipperd_shards unless on (job, namespace, instance) zipperd_shard_owner == 1)
        for: 2h
        labels: { severity: critical }
        annotations:
          summary: "The state has had no backup for hours"
