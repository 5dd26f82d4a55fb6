"""The script that turns benchmark results into the performance page."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

SCRIPT = Path(__file__).resolve().parents[2] / "tools/bench/publish.py"


def row(family, speed=None):
    peer = {"family": family, "case": "a|b", "peer": "peer/1", "peer_us": 8.0, "peer_tflops": 100.0}
    return peer | ({"speed": speed, "kiln_us": 8 / speed} if speed else {"fault": "WRONG, relative errors [1]"})


def publish(folder, page):
    rows = [row("dense", 0.5), row("dense", 8), row("sparse", 3), row("sparse")]
    (folder / "results.json").write_text(json.dumps({"device": "X <&>", "rows": rows}))
    (folder / "page.md").write_text(page)
    command = [sys.executable, SCRIPT, "results.json", "--page", "page.md", "--chart", "chart.svg"]
    return subprocess.run(command, cwd=folder).returncode, (folder / "page.md").read_text()


def test_losing_and_wrong_rows_are_shown(tmp_path):
    status, page = publish(tmp_path, "above\n<!-- yardstick -->\nstale\n<!-- /yardstick -->\nbelow\n")
    assert status == 0 and page.startswith("above\n") and page.endswith("-->\nbelow\n") and "stale" not in page
    assert "| dense | peer | 2.00 | 0.50 |" in page
    assert "| dense | a\\|b | peer/1 | 8.0 | 16.0 | 50 | 0.50 |" in page
    assert "| sparse | peer | incomplete |" in page and "| wrong |" in page
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    assert len(chart.findall("{*}circle")) == 3
    assert "X <&>" in chart.find("{*}text").text


def test_a_page_without_markers_is_left_alone(tmp_path):
    assert publish(tmp_path, "prose\n") == (2, "prose\n")
