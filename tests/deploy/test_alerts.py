"""promtool runs each alert on a healthy server's series with one thing changed."""

import pytest
import yaml

from tests.deploy.chart import CHART, EVERYTHING, render
from tests.deploy.programs import run

ALERTS = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())
MINUTES = 120


def steady(value):
    return f"{value}+0x{MINUTES}"


def per_minute(count):
    return f"0+{count}x{MINUTES}"


def lately(value, minutes):
    return f"0+0x{MINUTES - minutes} {value}+0x{minutes - 1}"


def calls(code):
    return f'requests_total{{method="Classify",code="{code}"}}'


def calls_within(seconds, method="Classify"):
    return f'request_duration_seconds_bucket{{method="{method}",le="{seconds}"}}'


def slow(method, seconds):
    """2% of its calls take longer."""
    return {
        calls_within(seconds, method): per_minute(98),
        calls_within(30.0, method): per_minute(100),
        calls_within("+Inf", method): per_minute(100),
    }


READY = 'ready{instance="a"}'
SHED = 'shed_total{instance="a"}'
OOM = 'oom_total{instance="a"}'
MEMORY = 'memory_utilization_ratio{instance="a"}'
RELOAD = 'reload_failing{kind="rules"}'
DOUBTFUL = 'doubtful_total{model="reviews"}'
EXPECTED = 'expected_doubtful_ratio{model="reviews"}'
ANSWERS = 'predictions_total{model="reviews",source="model",label="positive"}'
OTHERS = ANSWERS.replace("positive", "negative")
VERSION = 'model="reviews",version="v"'
UNSURE = 'reliability_bucket{model="reviews",le="0.5"}'
BROKEN = f"promise_broken{{{VERSION}}}"
LEDGER = 'ledger_failing{instance="a"}'

HEALTHY = {
    READY: steady(1),
    calls("OK"): per_minute(1000),
    calls_within(1.0): per_minute(1000),
    calls_within(2.5): per_minute(1000),
    calls_within("+Inf"): per_minute(1000),
    SHED: steady(0),
    OOM: steady(0),
    MEMORY: steady(0.3),
    RELOAD: steady(0),
    ANSWERS: per_minute(1000),
    DOUBTFUL: per_minute(250),
    EXPECTED: steady(0.25),
    'expected_label_ratio{model="reviews",label="positive"}': steady(0.95),
    'expected_label_ratio{model="reviews",label="negative"}': steady(0.05),
    UNSURE: per_minute(100),
    'reliability_count{model="reviews"}': per_minute(1000),
    'expected_reliability_ratio{model="reviews",le="0.5"}': steady(0.1),
    BROKEN: steady(0),
}

FIRING = {
    "no replica is ready": ("GlyphgateDown", {READY: steady(0)}),
    "no replica is scraped": ("GlyphgateDown", {READY: "1"}),
    "2% of calls fail": ("GlyphgateErrors", {calls("INTERNAL"): per_minute(20)}),
    "the device is lost": ("GlyphgateErrors", {calls("UNAVAILABLE"): per_minute(20)}),
    "2% take over a second": ("GlyphgateSlow", {calls_within(1.0): per_minute(980)}),
    "/predict is slow": ("GlyphgateSlow", slow("Predict", 1.0)),
    "KServe is slow": ("GlyphgateSlow", slow("ModelInfer", 1.0)),
    "batches are slow": ("GlyphgateSlow", slow("BatchClassify", 10.0)),
    "stream messages wait": (
        "GlyphgateSlow",
        {
            f'queue_duration_seconds_bucket{{le="{seconds}"}}': per_minute(count)
            for seconds, count in {2.5: 98, 5.0: 100, "+Inf": 100}.items()
        },
    ),
    "large calls find no room": ("GlyphgateShedding", {calls("RESOURCE_EXHAUSTED"): per_minute(5)}),
    "calls keep being shed": ("GlyphgateShedding", {SHED: per_minute(20)}),
    "one batch ran out of memory": ("GlyphgateOutOfMemory", {OOM: lately(1, minutes=2)}),
    "memory stays full": ("GlyphgateMemoryHigh", {MEMORY: steady(0.95)}),
    "an update stays refused": ("GlyphgateReloadFailing", {RELOAD: lately(1, minutes=5)}),
    "45% are doubtful, not 25%": ("GlyphgateDrift", {DOUBTFUL: per_minute(450)}),
    "a weak model grows less sure": (
        "GlyphgateDrift",
        {DOUBTFUL: per_minute(1000), EXPECTED: steady(0.9), UNSURE: per_minute(400)},
    ),
    "a rare label takes half": ("GlyphgateDrift", {OTHERS: per_minute(1000)}),
    "audits break a promise": ("GlyphgatePromiseBroken", {BROKEN: lately(1, minutes=1)}),
    "the ledger stays down": ("GlyphgateLedgerDown", {LEDGER: lately(1, minutes=10)}),
}

QUIET = {
    "healthy": {},
    "the ledger restarts": {LEDGER: lately(1, minutes=2)},
    "idle": {name: steady(7) for name in HEALTHY if "_total" in name or "_bucket" in name},
    "one replica of two is down": {'ready{instance="b"}': steady(0)},
    "callers send bad texts": {calls("INVALID_ARGUMENT"): per_minute(500)},
    "0.5% of calls fail": {calls("INTERNAL"): per_minute(5)},
    "one burst was shed": {SHED: lately(5000, minutes=3)},
    "batches take a few seconds": slow("BatchClassify", 1.0)
    | {calls_within(5.0, "BatchClassify"): per_minute(100)},
    "streams stay open": {
        calls_within(2.5, "StreamClassify"): steady(0),
        calls_within("+Inf", "StreamClassify"): per_minute(100),
    },
    "memory ran out an hour ago": {OOM: lately(1, minutes=60)},
    "memory has just peaked": {MEMORY: lately(0.95, minutes=3)},
    "an update is half copied": {RELOAD: lately(1, minutes=1)},
    "35% are doubtful, not 25%": {DOUBTFUL: per_minute(350)},
    "calibration expected many doubts": {DOUBTFUL: per_minute(600), EXPECTED: steady(0.6)},
    "too few texts to tell": {ANSWERS: per_minute(2), DOUBTFUL: per_minute(2)},
}


@pytest.fixture(scope="module", params=["file", "chart"])
def rule_file(request, tmp_path_factory):
    rules = ALERTS if request.param == "file" else render(EVERYTHING)["PrometheusRule"]["spec"]
    path = tmp_path_factory.mktemp("alerts") / "alerts.yaml"
    path.write_text(yaml.safe_dump(rules))
    return path


def check(rule_file, changes, firing):
    target = '{job="glyphgate",namespace="default",'
    series = [
        {"series": "glyphgate_" + name.replace("{", target), "values": values}
        for name, values in (HEALTHY | changes).items()
    ]
    expectation = {
        "expr": 'group by (alertname, job) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [
            {"labels": f'{{alertname="{name}",job="glyphgate"}}', "value": 1} for name in firing
        ],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [expectation]}
    path = rule_file.with_name("test.yaml")
    path.write_text(yaml.safe_dump({"rule_files": [str(rule_file)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", path)


@pytest.mark.tools
@pytest.mark.parametrize("case", FIRING)
def test_a_fault_fires_its_alert_and_no_other(rule_file, case):
    alert, changes = FIRING[case]
    check(rule_file, changes, firing=[alert])


@pytest.mark.tools
@pytest.mark.parametrize("case", QUIET)
def test_nothing_fires_without_a_fault(rule_file, case):
    check(rule_file, QUIET[case], firing=[])


def test_every_alert_has_a_case_and_says_what_to_do():
    [group] = ALERTS["groups"]
    alerts = [rule for rule in group["rules"] if "alert" in rule]
    assert {rule["alert"] for rule in alerts} == {alert for alert, _ in FIRING.values()}
    assert all(rule["annotations"].keys() == {"summary", "description"} for rule in alerts)
