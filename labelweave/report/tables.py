"""Tables written as Markdown or LaTeX, with every cell escaped so that it stays text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        # After the end of a row, these would be read as its arguments.
        **{sign: "{" + sign + "}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "–": "--",
    }
)


class Best(str):
    """A cell that is shown in bold."""


@dataclass(frozen=True)
class ReportTable:
    """A titled table. The first `text_columns` are aligned left, and the others right."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            shown = (f"**{markdown_text(c)}**" if isinstance(c, Best) else markdown_text(c) for c in cells)
            return f"| {' | '.join(shown)} |"

        rule = f"| {' | '.join(self._alignment('---', '--:'))} |"
        body = "\n".join([line(self.header), rule, *map(line, self.rows)])
        return "\n\n".join(filter(None, [f"### {markdown_text(self.title)}", body, markdown_text(self.note)]))

    def latex(self) -> str:
        """Needs the packages booktabs and adjustbox."""

        def line(cells: list[str]) -> str:
            shown = (rf"\textbf{{{latex_text(c)}}}" if isinstance(c, Best) else latex_text(c) for c in cells)
            return " & ".join(shown) + r" \\"

        return "\n".join(
            [
                r"\begin{table}[htbp]",
                r"\centering",
                rf"\caption{{{latex_text(f'{self.title}. {self.note}')}}}",
                r"\begin{adjustbox}{max width=\linewidth}",
                rf"\begin{{tabular}}{{{''.join(self._alignment('l', 'r'))}}}",
                r"\toprule",
                line(self.header),
                r"\midrule",
                *map(line, self.rows),
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{adjustbox}",
                r"\end{table}",
            ]
        )

    def _alignment(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]


def describe_settings(settings: Mapping[str, Any]) -> str:
    """Settings as `name=value` pairs, the form that `--set` takes."""
    return " ".join(f"{name}={value}" for name, value in settings.items())


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
