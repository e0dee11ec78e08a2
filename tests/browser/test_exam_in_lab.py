"""An exam's release, in a student's JupyterLab with no variable set."""

import json
import shutil
import sys

import pytest
from playwright.sync_api import expect

from gpumem.cli import main

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.xdist_group("lab")]
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus"


def test_visible_cases_run_and_predictions_are_recorded(serve, screenshot, tmp_path):
    exam = tmp_path / "private"
    assert main(["new", str(exam), "--exam"]) == main(["teach", str(exam)]) == 0
    path = shutil.copytree(exam / "release", tmp_path / "home") / "exam/exam.ipynb"
    shutil.rmtree(exam)
    answers = {
        "negated": "def negated(a):\n    return -a",
        "traffic": 'traffic = {"up": "3 kB", "down": 1}',
        "order": 'order = "ABCDE"',
    }
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = answers.get(cell["id"], cell["source"])
    path.write_text(json.dumps(notebook), encoding="utf-8")

    start = "--LabApp.default_url=/lab/tree/exam/exam.ipynb"
    with serve([sys.executable, "-m", "jupyterlab", start], tmp_path / "home") as page:
        page.set_viewport_size({"width": 1280, "height": 2000})
        page.wait_for_function(f"{KERNEL} == 'idle'")
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        expect(page.locator(".gpumem-recorded")).to_contain_text(
            ["Answer up with a number", "has the right type"]
        )
        expect(page.locator(".gpumem-failed")).to_contain_text("0 of 4 points")
        screenshot(page, "exam")
