# Tempo 3.0, set up to keep and find spans that are years old. 175200h is 20 years.
server:
  http_listen_port: 3200

distributor:
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317
        http:
          endpoint: 0.0.0.0:4318

storage:
  trace:
    backend: local
    local:
      path: /var/tempo/blocks
    wal:
      path: /var/tempo/wal
    blocklist_poll: 10s # a search sees old spans only after this poll

live_store:
  wal:
    ingestion_time_range_slack: 175200h # by default, old spans are filed under today's date
  complete_block_timeout: 175200h # by default, unfinished blocks of old spans are deleted

query_frontend:
  search:
    max_duration: 0s # a search may span any range

overrides:
  defaults:
    ingestion:
      max_traces_per_user: 0 # by default, traces past 10,000 at once are accepted but dropped
    compaction:
      block_retention: 175200h # counted from the spans' own time, so the default deletes old ones

usage_report:
  reporting_enabled: false
