# A Prometheus rule file. Compose loads it as it is; the chart narrows each job selector to its release.
groups:
  - name: glyphgate
    rules:
      - alert: GlyphgateDown
        expr: |
          max by (namespace, job) (glyphgate_ready{job="glyphgate"}) == 0
            or absent(glyphgate_ready{job="glyphgate"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready, or none is scraped.
          description: >-
            Read the last log line of a Pod: a bundle, device or certificate that stops the server
            is named there. If an upgrade caused it, run helm rollback. If the Pods are ready,
            check Prometheus's targets and networkPolicy.scrapers.

      - alert: GlyphgateErrors
        # The other codes are the caller's doing, or shedding.
        expr: |
          sum by (namespace, job) (rate(glyphgate_requests_total{job="glyphgate",code=~"INTERNAL|UNKNOWN|UNAVAILABLE"}[5m]))
            / sum by (namespace, job) (rate(glyphgate_requests_total{job="glyphgate"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail in the server."
          description: >-
            The log has the cause of each failure. If one replica has them all, run glyphgate
            doctor in it and move it off its node. If all do, roll back the last image or bundle.

      - alert: GlyphgateSlow
        # Batch calls and explanations do more work, so they get longer. A stream lasts as long as
        # its caller likes, so its messages are judged by the wait in the queue, as all calls are.
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, method, le)
            (rate(glyphgate_request_duration_seconds_bucket{job="glyphgate",method=~"Classify|Predict|ModelInfer|Feedback"}[5m]))) > 1
          or histogram_quantile(0.99, sum by (namespace, job, method, le)
            (rate(glyphgate_request_duration_seconds_bucket{job="glyphgate",method=~"BatchClassify|Explain"}[5m]))) > 10
          or histogram_quantile(0.99, sum by (namespace, job, le)
            (rate(glyphgate_queue_duration_seconds_bucket{job="glyphgate"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            The slowest 1% of {{ with $labels.method }}{{ . }} calls{{ else }}waits in the queue{{ end }}
            take over {{ $value | humanizeDuration }}.
          description: >-
            Look at latency by stage on the dashboard. If the time is in the queue, add replicas.
            If it is in inference, look for CPU throttling, a busy node or much longer texts.

      - alert: GlyphgateShedding
        # One burst leaves the window before this fires.
        expr: |
          sum by (namespace, job) (rate(glyphgate_shed_total{job="glyphgate"}[5m])) > 0
            or sum by (namespace, job) (rate(glyphgate_requests_total{job="glyphgate",code="RESOURCE_EXHAUSTED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} calls a second are refused for lack of room."
          description: >-
            If every queue is full, add replicas or raise autoscaling.maxReplicas. If only one is,
            a client is pinned to it: point that client at the headless Service. A larger
            --queue-tokens absorbs bursts, but makes calls wait longer. If the queue is not full,
            large calls have met --inflight-bytes: raise it, or have callers send smaller batches.

      - alert: GlyphgateOutOfMemory
        expr: increase(glyphgate_oom_total{job="glyphgate"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A batch ran out of memory on {{ $labels.instance }}.
          description: >-
            The server splits the batch and retries, so callers are usually answered. If it recurs,
            lower --max-batch-size, raise --arena-limit if you set it, or find what shares the GPU.

      - alert: GlyphgateMemoryHigh
        # A container over its limit is killed, and cannot count that itself.
        expr: glyphgate_memory_utilization_ratio{job="glyphgate"} > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Memory on {{ $labels.instance }} is {{ $value | humanizePercentage }} full.
          description: >-
            Smaller batches have not brought it down. On CPU, raise the memory limit before the
            kernel kills the server, or lower --cache-size. On a GPU the reading covers the whole
            device, so look for other processes on it.

      - alert: GlyphgateReloadFailing
        expr: max by (namespace, job, kind) (glyphgate_reload_failing{job="glyphgate"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The newest update of the {{ $labels.kind }} was refused.
          description: >-
            Running replicas keep the last good version, but a new one cannot start. The log names
            the file and its fault. Mend or restore the file; the server retries by itself.

      - alert: GlyphgateDrift
        # With 500 texts, chance alone moves a share by about 2 points. The first two tests are the
        # widest gap between the reliabilities and those of the dev rows, and the share of answers
        # that moved to other labels. The last is for bundles of format 1, which store neither.
        expr: |
          (
            max by (namespace, job, model) (abs(
              sum by (namespace, job, model, le) (rate(glyphgate_reliability_bucket{job="glyphgate"}[1h]))
                / ignoring (le) group_left sum by (namespace, job, model) (rate(glyphgate_reliability_count{job="glyphgate"}[1h]))
                - max by (namespace, job, model, le) (glyphgate_expected_reliability_ratio{job="glyphgate"})
            )) > 0.15
            or sum by (namespace, job, model) (clamp_min(
              sum by (namespace, job, model, label) (rate(glyphgate_predictions_total{job="glyphgate"}[1h]))
                / ignoring (label) group_left sum by (namespace, job, model) (rate(glyphgate_predictions_total{job="glyphgate"}[1h]))
                - max by (namespace, job, model, label) (glyphgate_expected_label_ratio{job="glyphgate"}),
            0)) > 0.25
            or sum by (namespace, job, model) (rate(glyphgate_doubtful_total{job="glyphgate"}[1h]))
              / sum by (namespace, job, model) (rate(glyphgate_predictions_total{job="glyphgate"}[1h]))
              - max by (namespace, job, model) (glyphgate_expected_doubtful_ratio{job="glyphgate"}) > 0.15
          )
          and sum by (namespace, job, model) (increase(glyphgate_predictions_total{job="glyphgate"}[1h])) >= 500
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The reliabilities or labels of {{ $labels.model }} differ from those on its dev rows, for
            {{ $value | humanizePercentage }} of its texts.
          description: >-
            The traffic is unlike the dev data, so the gate's error promise may not hold. Look for
            a new caller, language or subject. Label a few hundred recent texts and run glyphgate
            evaluate on them; then export again with them as dev data, or train again.

      - record: glyphgate:audited_error:ratio
        # Replicas that share a ledger all give the same estimate.
        expr: max by (namespace, job, model, version) (glyphgate_audited_error_ratio{job="glyphgate",figure="value"})

      - alert: GlyphgatePromiseBroken
        expr: max by (namespace, job, model, version) (glyphgate_promise_broken{job="glyphgate"}) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            Audits found more errors in {{ $labels.model }} {{ $labels.version }} than its promise
            allows.
          description: >-
            The gate has tightened itself unless --no-tighten is set, so more answers need review.
            glyphgate status has the figures. Run glyphgate review on the journal, have the texts
            labelled, and fit the gate again with glyphgate export --dev. If that supports no
            promise, train again with those rows.

      - alert: GlyphgateLedgerDown
        expr: max by (namespace, job) (glyphgate_ledger_failing{job="glyphgate"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ledger of audits does not answer.
          description: >-
            Calls are still answered, but feedback is refused, and a replica that starts now sends
            every answer to review. The server's log has the database's error.
