"""A table, as plain text, Markdown, LaTeX and CSV. Whatever its cells hold stays text."""

import re
from dataclasses import dataclass

from sr2_jax.paths import as_csv

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's end, a bare bracket would be read as an argument.
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "²": "$^2$",
    "–": "--",
}


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


def _markdown(text: str) -> str:
    # Our own marks are in brackets, which are harmless unless a link's target follows.
    return re.sub(r"[\\`*_|<>&$~]|(?<=\])[(\[:]", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(LATEX))


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]  # The header comes first.
    notes: list[str]

    def text(self) -> str:
        rows = [[_one_line(cell) for cell in row] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        rule = "  ".join("-" * width for width in widths)
        return "\n".join(
            [_one_line(self.title), "", lines[0], rule, *lines[1:], "", *map(_one_line, self.notes)]
        )

    def markdown(self) -> str:
        header, *rows = ("| " + " | ".join(map(_markdown, row)) + " |" for row in self.rows)
        body = "\n".join([header, "|---" * len(self.rows[0]) + "|", *rows])
        return (
            "\n\n".join([f"## {_markdown(self.title)}", body, *map(_markdown, self.notes)]) + "\n"
        )

    def latex(self) -> str:
        """Needs the booktabs package."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in self.rows)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(' '.join([self.title + '.', *self.notes]))}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.rows[0])}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        return as_csv([*self.rows, [], *([note] for note in self.notes)])
