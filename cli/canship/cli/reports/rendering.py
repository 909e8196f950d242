"""Renders a report as one self-contained HTML page: no script and no external resource."""

from io import StringIO
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH_INCHES = 7.5
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_CHART_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A `$` in a label is text.
    "svg.fonttype": "none",  # Write text elements, not glyph outlines.
    "svg.hashsalt": "canship",  # Deterministic element ids.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_TEMPLATES = Environment(loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined)


def render_page(template_name: str, **variables: object) -> str:
    """Render `templates/template_name`. Strings in `variables` are escaped, unless `Markup`."""
    return _TEMPLATES.get_template(template_name).render(variables)


def create_chart(height_inches: float) -> "Axes":
    """Return empty axes to plot on. This sets matplotlib's style for the whole process."""
    from matplotlib import figure, style  # A slow import, which text reports do not need.

    style.use(["default", _CHART_STYLE])  # "default" overrides the user's matplotlibrc.
    return figure.Figure((_WIDTH_INCHES, height_inches), layout="constrained").add_subplot()


def render_chart(axes: "Axes", label: str) -> Markup:
    """Return `axes`, from `create_chart`, as inline SVG. `label` is its accessible name."""
    svg, figure = StringIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(svg, format="svg", metadata=_NO_METADATA)
    # Replace the XML prolog and the fixed-size root tag with a tag that scales with the page.
    content = svg.getvalue().partition("<svg")[2].partition(">")[2]
    root = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">')
    return root.format(*figure.get_size_inches() * 72, label) + Markup(content)
