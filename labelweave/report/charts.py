"""One look for every chart, and SVG to put in a page or an artifact.

Charts use matplotlib's figure objects alone, so they need no display and leave a user's pyplot as it was.
"""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from threading import RLock

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, INK = "#2563a8", "#c8601a", "#8b95a1", "#1d2733"

_STYLE = {
    # A name such as "$5 to $10" is not a formula, and the reader's browser has the fonts for any script.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "labelweave",
    "font.family": "sans-serif",
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ed",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}
# matplotlib's settings belong to the whole process, and two runs may share one.
_drawing = RLock()


@dataclass
class Chart:
    """A chart's description, its axes while it is drawn, and its SVG afterwards."""

    description: str
    axes: Axes
    svg: str = ""

    @property
    def url(self) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.svg.encode()).decode()

    def __html__(self) -> Markup:
        return Markup('<div class="chart" role="img" aria-label="{}">{}</div>').format(
            self.description, Markup(self.svg)
        )

    def markdown(self) -> str:
        return f"![{self.description}]({self.url})"


@contextmanager
def drawing(
    description: str,
    size: tuple[float, float] = (5.0, 3.5),
    margins: tuple[float, float, float, float] = (0.75, 0.55, 0.2, 0.15),
) -> Iterator[Chart]:
    """Draw on `chart.axes` inside this context. Sizes are inches; margins are left, bottom, right, top.

    Margins are fixed because a layout engine would draw everything twice.
    """
    (width, height), (left, bottom, right, top) = size, margins
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figure = Figure(figsize=size)
        box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
        chart = Chart(description, figure.add_axes(box))
        yield chart
        text = StringIO()
        FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    document = text.getvalue()
    chart.svg = document[document.index("<svg") :]
