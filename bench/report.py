"""Collect results in tables, and write them into the docs.

Each benchmark module is one section: its docstring gives the title and the method.
"""

import re
from statistics import geometric_mean
from typing import NamedTuple

COLUMNS = ("Case", "fastml", "Peers", "Result", "Target", "Met")


class Row(NamedTuple):
    case: str
    ours: str
    peers: str
    result: str
    target: str = ""
    met: bool | None = None

    def markdown(self):
        verdict = {None: "", True: "yes", False: "**no**"}[self.met]
        return "| " + " | ".join([*self[:-1], verdict]) + " |"


def figure(number):
    """Three significant digits, without an exponent."""
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number:#.3g}".rstrip(".")


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}"


class Table:
    def __init__(self, docstring):
        title, _, method = docstring.strip().partition("\n")
        self.title, self.method, self.rows = title.rstrip("."), method.strip(), []
        self.ratios = {}  # by group

    def speed(self, case, times, target=None, against=None, group=None):
        """How many times faster than the fastest peer, or than the fastest of `against`."""
        peers = {name: seconds for name, seconds in times.items() if name != "fastml"}
        ratio = min(peers[name] for name in against or peers) / times["fastml"]
        self.ratios.setdefault(group, []).append(ratio)
        listed = "; ".join(f"{name} {duration(seconds)}" for name, seconds in peers.items())
        self.value(case, ratio, duration(times["fastml"]), listed, at_least=target, unit="×")
        return ratio

    def mean(self, case, target=None, group=None):
        """The geometric mean of a group's speed ratios, if any of its cases ran."""
        if ratios := self.ratios.get(group):
            self.value(f"**{case}**", geometric_mean(ratios), at_least=target, unit="×")

    def value(self, case, result, ours="", peers="", at_least=None, at_most=None, unit=""):
        """Any other figure. A missed target is a visible row, not a failure."""
        bounds = [(at_least, "≥", 1), (at_most, "≤", -1)]
        bounds = [bound for bound in bounds if bound[0] is not None]
        target = ", ".join(f"{symbol} {bound:g}{unit}" for bound, symbol, _ in bounds)
        met = all(sign * (result - bound) >= 0 for bound, _, sign in bounds) if bounds else None
        self.rows.append(Row(case, ours, peers, figure(result) + unit, target, met))

    def markdown(self):
        head = ["| " + " | ".join(COLUMNS) + " |", "|" + "---|" * len(COLUMNS)]
        lines = "\n".join([*head, *(row.markdown() for row in self.rows)])
        return f"## {self.title}\n\n{self.method}\n\n{lines}\n"


def write(page, tables):
    """Replace the sections that ran, and keep the others."""
    introduction, *sections = re.split(r"^(?=## )", page.read_text(), flags=re.MULTILINE)
    by_title = {section.partition("\n")[0][3:]: section for section in sections}
    by_title |= {table.title: table.markdown() for table in tables}
    page.write_text("\n\n".join(part.strip() for part in [introduction, *by_title.values()]) + "\n")
