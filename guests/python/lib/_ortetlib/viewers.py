"""With no screen, what a package would open in a window or a browser becomes a display."""

from functools import wraps
from importlib import import_module
from typing import Any

from .display import display


def adapt_pillow(module: Any) -> None:
    @wraps(module.Image.show)
    def show(self: Any, title: str | None = None) -> None:
        display(self)

    module.Image.show = show


def adapt_plotly(module: Any) -> None:
    """The page holds plotly's script by reference, as the whole of it would fill the output."""

    @wraps(module.show)
    def show(fig: Any, renderer: str | None = None, validate: bool = True, **_: Any) -> None:
        figure = module.validate_coerce_fig_to_dict(fig, validate)
        plotly = import_module("plotly.io")
        forms = {
            "text/plain": "<plotly figure>",
            "application/vnd.plotly.v1+json": plotly.to_json(figure, validate=False),
            "text/html": plotly.to_html(figure, include_plotlyjs="cdn", validate=False),
        }
        display(forms, raw=True)

    module.show = show
