"""With no screen, showing a figure adds it to the run's displays, whatever the backend."""

from importlib import import_module
from io import BytesIO
from typing import Any

from _ortetlib.display import display


def show(self: Any) -> None:
    """Add the figure to the run's displays."""
    display(self.canvas.figure)


def pyplot_show(cls: type, *, block: bool | None = None) -> None:
    """Add every open figure to the run's displays, and close it, as closing its window would."""
    registry = import_module("matplotlib._pylab_helpers").Gcf
    for manager in sorted(registry.get_all_fig_managers(), key=lambda manager: manager.num):
        manager.show()
    if block is not False:
        registry.destroy_all()


def _repr_png_(self: Any) -> bytes:
    picture = BytesIO()
    self.get_figure(root=True).savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue()


def install() -> None:
    bases = import_module("matplotlib.backend_bases")
    bases.FigureManagerBase.show = show
    bases.FigureManagerBase.pyplot_show = classmethod(pyplot_show)
    bases._Backend.show = classmethod(pyplot_show)  # each backend copies this as it is imported
    import_module("matplotlib.figure").FigureBase._repr_png_ = _repr_png_
    import_module("matplotlib.axes").Axes._repr_png_ = _repr_png_  # what pandas' plot() returns
