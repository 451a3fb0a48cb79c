"""Every example runs as a program, without arguments."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import real_data

ROOT = Path(__file__).parent.parent
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def run(example, folder, *arguments):
    command = [sys.executable, ROOT / "examples" / example, *arguments]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs_without_a_warning(example, tmp_path):
    result = run(example, tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout
    assert "Warning" not in result.stderr


def test_credit_approval_on_real_applicants(tmp_path):
    output = run("credit_approval.py", tmp_path, real_data.path("tables/credit.csv")).stdout
    accuracies = [float(number) for number in re.findall(r"(\d+\.\d)%", output)]
    assert len(accuracies) == 4
    assert min(accuracies) > 80
    assert "the best single column, a9" in output
    assert "for '+': a9 = t" in output
