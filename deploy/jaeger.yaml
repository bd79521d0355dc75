# Jaeger v2 for archives. Compose mounts this file, and the tests run it on loopback.
# It has no batch processor, so a span is already stored when Jaeger accepts it.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_OTLP_GRPC:-0.0.0.0:4317}
      http:
        endpoint: ${env:JAEGER_OTLP_HTTP:-0.0.0.0:4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: main

extensions:
  jaeger_query:
    storage:
      traces: main
    http:
      endpoint: ${env:JAEGER_QUERY_HTTP:-0.0.0.0:16686}
    grpc:
      endpoint: ${env:JAEGER_QUERY_GRPC:-127.0.0.1:16685}
  jaeger_storage:
    backends:
      main:
        # Past this number, each new trace pushes out the one that arrived first, with no warning.
        memory:
          max_traces: ${env:JAEGER_MAX_TRACES:-1000000}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
