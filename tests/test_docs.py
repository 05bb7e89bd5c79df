"""The manual against the product. `test_end_to_end.py` runs the README's commands."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.counting import COUNTS, ENGINE_COUNTS
from glyphgate.server.telemetry.metrics import GAUGES

ROOT = Path(__file__).parent.parent
PAGES = [
    *ROOT.glob("README*.md"),
    *ROOT.glob("docs/**/*.md"),
    ROOT / "client/README.md",
    ROOT / "helm/glyphgate/README.md",
]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", read(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_flag_and_metric_of_the_server_is_in_the_manual():
    flags = {name.replace("_", "-") for name in ServerSettings.model_fields}
    assert flags <= set(re.findall(r"`--([a-z-]+)`", read("docs/settings.md")))
    metrics = {
        family.name + (f"{{{','.join(family.labels)}}}" if family.labels else "")
        for family in (*COUNTS, *ENGINE_COUNTS, *GAUGES)
    }
    table = read("docs/operations.md").partition("Metric{labels}")[2]
    first_cells = "".join(re.findall(r"(?m)^\|([^|]*)", table))
    assert set(re.findall("`(.+?)`", first_cells)) == metrics


@pytest.mark.parametrize("page", ["README.md", "README.zh.md", "docs/api.md", "client/README.md"])
def test_the_first_python_example_runs(page, server):
    code = re.search(r"(?s)```python\n(.*?)```", read(page))[1]
    command = sys.executable, "-c", code.replace("127.0.0.1:50051", server.address)
    assert subprocess.check_output(command, text=True).startswith("positive 0.9")


def test_both_readmes_give_the_same_commands():
    english, chinese = (
        [re.sub(r" +#.*", "", block) for block in re.findall(r"(?s)```\w+\n.*?```", read(page))]
        for page in ("README.md", "README.zh.md")
    )
    assert english == chinese


def test_the_moderation_recipe_blocks_no_innocent_homophone(tmp_path):
    path, page = tmp_path / "rules.yaml", read("docs/recipes/moderation.md")
    path.write_text(re.search(r"(?s)```yaml\n(.*?)```", page)[1], "utf-8")
    texts = ["为啥比赛取消了", "有啥必要吗", "电脑参数", "吃啥比较好", "你个脑惨", "傻 逼"]
    found = RuleSet.load(path, ["offensive"]).always(texts)
    assert {row: match.rule.review for row, [match] in found.items()} == {
        3: True,
        4: True,
        5: False,
    }


def test_the_example_rule_file_of_the_manual_is_valid(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(re.search(r"(?s)```yaml\n(.*?)```", read("docs/rules.md"))[1], "utf-8")
    command = sys.executable, "-m", "glyphgate", "rules", "check", rules
    assert "is valid" in subprocess.check_output(command, text=True)
