"""Dashboards and alerts that were written for a release keep working."""

import re

from glyphgate.server.telemetry.counting import COUNTS, ENGINE_COUNTS
from glyphgate.server.telemetry.metrics import GAUGES

# The name, the type and the labels of each metric of 0.2.0, which has all of 0.1.0's.
RELEASED = """
answers_total counter model review version
audits_total counter label model result version
batch_size histogram
batch_size_limit gauge
cache_hits_total counter
doubtful_total counter model
escalations_total counter model result
exits_total counter block
expected_doubtful_ratio gauge model
expected_label_ratio gauge label model
expected_reliability_ratio gauge le model
expert_duration_seconds histogram model
feedback_total counter audit model result
inference_duration_seconds histogram
journal_records_total counter result
memory_utilization_ratio gauge
model_info gauge device model version
oom_total counter
padding_tokens_total counter
predictions_total counter label model source
promise_stands gauge model version
promised_error_ratio gauge model version
promised_label_error_ratio gauge label model version
queue_duration_seconds histogram
queue_tokens gauge
ready gauge
reliability histogram model
reload_failing gauge kind
reloads_total counter kind result
request_duration_seconds histogram method
requests_total counter code method
shadow_texts_total counter model result version
shed_total counter
tokens_total counter
version_info gauge model role version
worker_restarts_total counter
workers gauge
"""


def test_every_released_metric_keeps_its_name_type_and_labels(server):
    types = dict(re.findall(r"# TYPE glyphgate_(\w+) (\w+)", server.http("/metrics")[1]))
    lines = {
        " ".join([family.name, types[family.name], *sorted(family.labels)])
        for family in (*COUNTS, *ENGINE_COUNTS, *GAUGES)
    }
    assert set(RELEASED.strip().splitlines()) <= lines


def test_a_scrape_can_ask_for_one_metric(server):
    _, body = server.http("/metrics?name[]=glyphgate_ready")
    assert [line for line in body.splitlines() if line[0] != "#"] == ["glyphgate_ready 1.0"]
