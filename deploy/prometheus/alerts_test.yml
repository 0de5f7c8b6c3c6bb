# For `promtool test rules`. Series have a sample a minute, and the clock starts at 0.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an outage and a crash loop are down, and a restart is not
    interval: 1m
    input_series:
      - { series: 'up{job="zipperd", instance="gone"}', values: "1x9 0x20" }
      - { series: 'up{job="zipperd", instance="looping"}', values: "1x9 0 0 0 1 0 0 0 1 0 0 0 1" }
      - { series: 'up{job="zipperd", instance="restarted"}', values: "1x15 0 0 1x10" }
      - { series: 'up{job="other", instance="other"}', values: "0x30" }
    alert_rule_test:
      - { alertname: ZipperdDown, eval_time: 11m }
      - alertname: ZipperdDown
        eval_time: 19m
        exp_alerts:
          - exp_labels: { severity: critical, job: zipperd, instance: gone }
            exp_annotations: &down { summary: "zipperd is not answering, so its tables are not being updated" }
          - exp_labels: { severity: critical, job: zipperd, instance: looping }
            exp_annotations: *down

  - name: a problem that lasts alerts by its severity and once for a cluster, but advice and a brief one do not
    interval: 1m
    input_series:
      - { series: 'zipperd_problems{instance="one", code="dead_letters", table="orders"}', values: "1x10 stale" }
      - { series: 'zipperd_problems{instance="one", code="flush_failing", table=""}', values: "1x10 stale" }
      - { series: 'zipperd_problems{instance="one", code="no_backup", table=""}', values: "1x20" }
      - { series: 'zipperd_problems{instance="one", code="invalid_values", table="orders"}', values: "1x20" }
      - { series: 'zipperd_problems{instance="one", code="kafka_down", table=""}', values: "_x4 1x2 stale" }
      - { series: 'zipperd_problems{job="cluster", instance="a", code="topic_missing", table="t"}', values: "1x10 stale" }
      - { series: 'zipperd_problems{job="cluster", instance="b", code="topic_missing", table="t"}', values: "1x10 stale" }
      - { series: 'zipperd_problems{job="cluster", instance="b", code="no_backup", table=""}', values: "1x20" }
      - { series: 'zipperd_shards{job="cluster", instance="a"}', values: "2x20" }
      - { series: 'zipperd_shards{job="cluster", instance="b"}', values: "2x20" }
    alert_rule_test:
      - { alertname: ZipperdProblem, eval_time: 4m }
      - alertname: ZipperdProblem
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: one, code: dead_letters, table: orders }
            exp_annotations:
              summary: "zipperd has the problem dead_letters in orders; `zipperd status` has the next step"
          - exp_labels: { severity: critical, instance: one, code: flush_failing }
            exp_annotations: { summary: "zipperd has the problem flush_failing; `zipperd status` has the next step" }
          - exp_labels: { severity: critical, job: cluster, code: topic_missing, table: t }
            exp_annotations:
              summary: "zipperd has the problem topic_missing in t; `zipperd status` has the next step"
      - { alertname: ZipperdProblem, eval_time: 12m }

  - name: a job with no target is down
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: "1x10" }
    alert_rule_test:
      - alertname: ZipperdDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: zipperd }
            exp_annotations: *down

  - name: a cluster goes on without one node, but a single machine beside it does not, nor a cluster with no node left
    interval: 1m
    input_series:
      - { series: 'up{job="zipperd", instance="a"}', values: "1x60" }
      - { series: 'up{job="zipperd", instance="b"}', values: "1x9 0x50" }
      - { series: 'up{job="zipperd", instance="single"}', values: "1x9 0x50" }
      - { series: 'up{job="zipperd", namespace="other", instance="last"}', values: "1x9 0x50" }
      - { series: 'zipperd_shards{job="zipperd", instance="a"}', values: "2x60" }
      - { series: 'zipperd_shards{job="zipperd", instance="b"}', values: "2x9 stale" }
      - { series: 'zipperd_shards{job="zipperd", namespace="other", instance="last"}', values: "2x9 stale" }
    alert_rule_test:
      - { alertname: ZipperdNodeDown, eval_time: 19m }
      - alertname: ZipperdNodeDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warning, job: zipperd, instance: b }
            exp_annotations: &node { summary: "A node of the cluster is not answering" }
          - exp_labels: { severity: warning, job: zipperd, namespace: other, instance: last }
            exp_annotations: *node
      - alertname: ZipperdDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: zipperd, instance: single }
            exp_annotations: *down
          - exp_labels: { severity: critical, job: zipperd, namespace: other, instance: last }
            exp_annotations: *down

  - name: a shard may move, but not stay closed or unheld, and a second claim does not make up for it
    interval: 1m
    input_series:
      - { series: 'zipperd_shards{instance="a"}', values: "3x50" }
      - { series: 'zipperd_shards{instance="b"}', values: "3x50" }
      - { series: 'zipperd_shard_owner{instance="a", shard="0"}', values: "1x50" }
      - { series: 'zipperd_shard_owner{instance="b", shard="0"}', values: "_x20 1x30" }
      - { series: 'zipperd_shard_owner{instance="a", shard="1"}', values: "1x4 stale" }
      - { series: 'zipperd_shard_owner{instance="b", shard="1"}', values: "_x6 0x4 1x9 0x30" }
      - { series: 'zipperd_shard_owner{instance="b", shard="2"}', values: "1x20 stale" }
    alert_rule_test:
      - { alertname: ZipperdShardUnowned, eval_time: 10m }
      - { alertname: ZipperdShardUnowned, eval_time: 29m }
      - alertname: ZipperdShardUnowned
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: &unowned
              summary: "No node has opened 2 of the shards, so their rows are not being updated"

  - name: no node of one cluster holds any shard, while another cluster is whole
    interval: 1m
    input_series:
      - { series: 'zipperd_shards{namespace="idle"}', values: "2x20" }
      - { series: 'zipperd_shards{namespace="whole"}', values: "1x20" }
      - { series: 'zipperd_shard_owner{namespace="whole", shard="0"}', values: "1x20" }
    alert_rule_test:
      - alertname: ZipperdShardUnowned
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: idle }
            exp_annotations: *unowned

  - name: two nodes take a shard from each other, unlike in a takeover or in two clusters
    interval: 1m
    input_series:
      - { series: 'zipperd_shard_owner{instance="a", shard="0"}', values: "1x4 0x4 1x4 0x4" }
      - { series: 'zipperd_shard_owner{instance="b", shard="0"}', values: "0x4 1x4 0x4 1x4" }
      - { series: 'zipperd_shard_owner{instance="a", shard="1"}', values: "1x12 stale" }
      - { series: 'zipperd_shard_owner{instance="b", shard="1"}', values: "_x10 1x10" }
      - { series: 'zipperd_shard_owner{namespace="other", instance="c", shard="1"}', values: "1x20" }
    alert_rule_test:
      - alertname: ZipperdShardContested
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations: { summary: "2 nodes claim shard 0" }

  - name: Kafka may be away for a moment
    interval: 1m
    input_series:
      - { series: zipperd_kafka_up, values: "1 0 0 0 1 0x10" }
    alert_rule_test:
      - { alertname: ZipperdKafkaUnreachable, eval_time: 9m }
      - alertname: ZipperdKafkaUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "zipperd cannot reach Kafka; /readyz has the reason" }

  - name: lag is one alert a topic, at its worst partition
    interval: 1m
    input_series:
      - { series: 'zipperd_consumer_lag_seconds{topic="orders", partition="0"}', values: "0+60x30" }
      - { series: 'zipperd_consumer_lag_seconds{topic="orders", partition="1"}', values: "0+50x30" }
      - { series: 'zipperd_consumer_lag_seconds{topic="users", partition="0"}', values: "0x15 900x5 0x10" }
    alert_rule_test:
      - { alertname: ZipperdLagging, eval_time: 20m }
      - alertname: ZipperdLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, topic: orders }
            exp_annotations: { summary: "zipperd is 25m 0s behind on orders" }

  - name: a gap ahead of the first scrape fires until a restart
    interval: 1m
    input_series:
      - { series: zipperd_missed_messages_total, values: "40x10 0x5" }
    alert_rule_test:
      - alertname: ZipperdMissedMessages
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Kafka deleted 40 messages before zipperd read them, so history has a gap" }
      - { alertname: ZipperdMissedMessages, eval_time: 12m }

  - name: one dead letter fires for a while
    interval: 1m
    input_series:
      - { series: 'zipperd_rejected_total{cause="value"}', values: "0x4 1x30" }
      - { series: 'zipperd_rejected_total{cause="key"}', values: "0x35" }
    alert_rule_test:
      - alertname: ZipperdRejecting
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, cause: value }
            exp_annotations: { summary: "Messages are becoming dead letters, with the cause value" }
      - { alertname: ZipperdRejecting, eval_time: 25m }

  - name: one failed flush passes, and a run of them fires
    interval: 1m
    input_series:
      - { series: zipperd_flush_failures_total, values: "0 1x18 13+12x20" }
    alert_rule_test:
      - { alertname: ZipperdFlushFailing, eval_time: 3m }
      - { alertname: ZipperdFlushFailing, eval_time: 12m }
      - alertname: ZipperdFlushFailing
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Flushes keep failing; /readyz has the reason" }

  - name: changes wait for a flush that does not come
    interval: 1m
    input_series:
      - { series: zipperd_unflushed_seconds, values: "55x9 0+60x30" }
    alert_rule_test:
      - { alertname: ZipperdFilesStale, eval_time: 29m }
      - alertname: ZipperdFilesStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Changes have waited 30m 0s to be written to the files" }

  - name: one table's connector stops
    interval: 1m
    input_series:
      - { series: 'zipperd_watermark_timestamp_seconds{table="orders"}', values: "0+60x9 600x90" }
      - { series: 'zipperd_watermark_timestamp_seconds{table="users"}', values: "0+60x100" }
    alert_rule_test:
      - { alertname: ZipperdWatermarkStuck, eval_time: 80m }
      - alertname: ZipperdWatermarkStuck
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, table: orders }
            exp_annotations:
              summary: "The watermark of orders is over an hour old, so its days are not completing"

  - name: a cluster's watermark is one alert, and does not hide a single machine's
    interval: 1m
    input_series:
      - { series: 'zipperd_shards{instance="a"}', values: "2x200" }
      - { series: 'zipperd_shards{instance="b"}', values: "2x200" }
      - { series: 'zipperd_watermark_timestamp_seconds{instance="a", table="orders"}', values: "0+60x99 6000x100" }
      - { series: 'zipperd_watermark_timestamp_seconds{instance="b", table="orders"}', values: "0+60x99 6000x100" }
      - { series: 'zipperd_watermark_timestamp_seconds{instance="single", table="orders"}', values: "0x99 6000+60x100" }
    alert_rule_test:
      - alertname: ZipperdWatermarkStuck
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, instance: single, table: orders }
            exp_annotations: &stuck
              summary: "The watermark of orders is over an hour old, so its days are not completing"
      - alertname: ZipperdWatermarkStuck
        eval_time: 190m
        exp_alerts:
          - exp_labels: { severity: warning, table: orders }
            exp_annotations: *stuck

  - name: a late change fires for a while
    interval: 1m
    input_series:
      - { series: 'zipperd_late_changes_total{table="orders"}', values: "0x4 3x30" }
      - { series: 'zipperd_late_changes_total{table="users"}', values: "0x35" }
    alert_rule_test:
      - alertname: ZipperdLateChanges
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, table: orders }
            exp_annotations:
              summary: "A day of orders changed after it was complete; run the jobs that read it again"
      - { alertname: ZipperdLateChanges, eval_time: 25m }

  - name: a failed backup fires for an hour
    interval: 1m
    input_series:
      - { series: zipperd_backup_failures_total, values: "0x9 1x90" }
    alert_rule_test:
      - { alertname: ZipperdBackupFailing, eval_time: 9m }
      - alertname: ZipperdBackupFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A backup of the state failed; the log has the reason" }
      - { alertname: ZipperdBackupFailing, eval_time: 80m }

  - name: backups stop, unlike in a service that has just restarted
    interval: 1m
    input_series:
      - { series: 'zipperd_backup_timestamp_seconds{instance="stopped"}', values: "0x59 3600x300" }
      - series: 'zipperd_backup_timestamp_seconds{instance="restarted"}'
        values: "0x59 3600x59 7200x59 10800x59 14400x19 0x59 19200x40"
    alert_rule_test:
      - { alertname: ZipperdBackupOverdue, eval_time: 290m }
      - alertname: ZipperdBackupOverdue
        eval_time: 315m
        exp_alerts:
          - exp_labels: { severity: critical, instance: stopped }
            exp_annotations: { summary: "The state has had no backup for hours" }

  - name: only a node with an open shard owes a backup
    interval: 1m
    input_series:
      - { series: 'zipperd_shards{instance="owner"}', values: "1x300" }
      - { series: 'zipperd_shards{instance="spare"}', values: "1x300" }
      - { series: 'zipperd_shard_owner{instance="owner", shard="0", node="a:1"}', values: "1x300" }
      - { series: 'zipperd_backup_timestamp_seconds{instance="owner"}', values: "0x300" }
      - { series: 'zipperd_backup_timestamp_seconds{instance="spare"}', values: "0x300" }
    alert_rule_test:
      - alertname: ZipperdBackupOverdue
        eval_time: 290m
        exp_alerts:
          - exp_labels: { severity: critical, instance: owner }
            exp_annotations: { summary: "The state has had no backup for hours" }
