"""Refuse text that is really numbers or dates: as categories it would silently lose its order."""

import re
from collections.abc import Mapping

_SIGN, _CURRENCY = r"[-+−–(]?\s*", r"(?:[A-Z]{0,2}[$€£¥₹]\s*)?"
_NUMBER = re.compile(
    rf"'?{_SIGN}{_CURRENCY}{_SIGN}(?:\d[\d\s,.'’_]*|[.,]\d+|inf)(?:e[-+]?\d+)?\s*[%$€£¥₹)-]?",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    rf"|\d\d?[- ]{_MONTH}[- ,]+(?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_PLACEHOLDERS = {"?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
_LONGEST = 64  # characters; longer text is neither


def refuse_misread(name: str, counts: Mapping[str, int]) -> None:
    """`counts` has the rows of each distinct text."""
    telling = {text: rows for text, rows in counts.items() if text.lower() not in _PLACEHOLDERS}
    short = [text for text in telling if len(text) <= _LONGEST]
    meant = "If the values are meant as categories, give the column a categorical dtype."
    dates = dict.fromkeys(filter(_DATE.fullmatch, short))
    if _is_mostly(dates, telling):
        raise ValueError(
            f"{name} is text, but mostly dates, such as {next(iter(dates))!r}. "
            f"Convert it with pandas.to_datetime, stating the format. {meant}"
        )
    numbers = dict.fromkeys(filter(_NUMBER.fullmatch, short))
    if _is_mostly(numbers, telling):
        raise ValueError(f"{name} is text, but mostly numbers; {numeric_remedy(counts)} {meant}")


def _is_mostly(some: Mapping[str, None], counts: Mapping[str, int]) -> bool:
    by_rows = 2 * sum(counts[text] for text in some) > sum(counts.values())
    return by_rows or (len(some) >= 10 and 2 * len(some) > len(counts))


def numeric_remedy(texts: Mapping[str, int]) -> str:
    """Name the value that kept a column from being read as numbers."""
    plain = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
    culprit = next((text for text in texts if not plain.fullmatch(text)), next(iter(texts)))
    return (
        f"it holds {culprit!r}. Read the file with pandas' thousands=, decimal= or na_values=, "
        "or convert the column with pandas.to_numeric."
    )
