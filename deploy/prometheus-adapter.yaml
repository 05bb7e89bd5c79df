# Values for the prometheus-adapter chart, for autoscaling.metric=queue.
rules:
  custom:
    - seriesQuery: glyphgate_queue_tokens{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      # A single reading of a queue is mostly chance.
      metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[2m]))
