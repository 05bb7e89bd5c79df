"""`glyphgate rules check`"""

import json

from typer.testing import CliRunner

from glyphgate.cli.main import app

PRAISE = "房间干净，服务很好，非常满意"
COMPLAINT = "房间太脏，服务很差，非常失望"


def check(*arguments):
    result = CliRunner().invoke(app, ["rules", "check", *map(str, arguments)])
    assert result.exit_code == 0, result.exception
    return result.stdout


def test_it_counts_what_each_rule_mends_and_breaks(tmp_path):
    rules, data = tmp_path / "rules.yaml", tmp_path / "rows.csv"
    rules.write_text(
        "rules:\n- {id: room, label: negative, any: 房间, always: true}\n"
        "- {id: late, label: negative, any: 服务, always: true}\n"
        "- {id: idle, label: negative, any: 虫子}",
        "utf-8",
    )
    rows = f"{PRAISE},positive\n{PRAISE}啊,negative\n{PRAISE}呀,negative\n{COMPLAINT},negative"
    data.write_text("text,label\n" + rows, "utf-8")
    report = json.loads(check(rules, "--data", data, "--json"))
    columns = "fires", "right", "decides", "mends", "breaks"
    counts = [[rule[name] for name in columns] for rule in report["rules"]]
    assert counts == [[4, 3, 4, 2, 1], [4, 3, 0, 0, 0], [0] * 5]
    assert (report["errors_without_rules"], report["errors_with_rules"]) == (2, 1)
