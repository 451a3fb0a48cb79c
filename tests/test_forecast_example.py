"""How examples/daily_views.py reads an export."""

import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "daily_views.py"))

pytestmark = pytest.mark.filterwarnings("error::pandas.errors.ParserWarning")  # as the script does


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(text, options=""):
        (path := tmp_path / "export.csv").write_bytes(text.encode())
        monkeypatch.setattr(sys, "argv", ["daily_views.py", str(path), *options.split()])
        return EXAMPLE["read_export"](EXAMPLE["parse_arguments"]())

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeffDate,Views\r\n2024-02-01,1234\r\n\r\n2024-02-02,56\r\n,\r\n", ""),
        ("Views,Date,Note,\n1234,2024-02-01,fine,\n56,2024-02-02,,\n", ""),
        ("Date\tViews\n2024-02-01\t1\xa0234\n2024-02-02\t５６\n", ""),
        ("Date;Views\n01.02.2024;1.234\n02.02.2024;56\n", "--date-format %d.%m.%Y --thousands ."),
        ('Title\n\nDate,Views\n2024-02-01,"1,234"\n2024-02-02,56\n', "--skip-rows 1 --thousands ,"),
        ("Date,Likes,Views\n2024-02-01,1,1234\n2024-02-02,2,56\n", "--value Views"),
    ],
)
def test_exports_read_alike(read, text, options):
    views = read(text, options)
    assert list(pd.to_datetime(views["Date"])) == list(pd.date_range("2024-02-01", periods=2))
    assert views["Views"].tolist() == [1234, 56]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("Date,Views\n2024-02-01,\n", r"only \['Date'\] is filled"),
        ("Date,Views\n01/02/2024,5\n", "never guessed: pass --date-format"),
        ("Date,Views\n45323,5\n", "spreadsheet's day number"),
        ("Date,Views\n2024-02-01,5\nTotal,5\n", "'Total'.*Remove that row"),
        ("Date,Views\n2024-02-01,1.234\n", "what the point means"),
        ("Date,Views\n2024-02-01,1,234\n", "more fields than its first line"),
        ("Date,Views\n2024-02-01,#DIV/0!\n", "'#DIV/0!', which is no plain number"),
        ("Date,Likes,Views\n2024-02-01,1,5\n", "Choose --time and --value"),
        ("Report,\nDate,Views\n2024-02-01,5\n", "--skip-rows"),
        ("2024-02-01,5\n2024-02-02,6\n", "Add a line of column names"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
