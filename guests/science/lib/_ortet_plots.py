"""With no screen, showing a figure adds it to the run's displays, whatever the backend."""

from importlib import import_module
from io import BytesIO
from typing import Any

from _ortetlib.display import display
from _ortetlib.runs import at_end_of_run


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
    figure = self.get_figure(root=True)
    figure.savefig(picture, format="png", bbox_inches="tight")
    figure.stale, figure._is_displayed = False, True  # any change makes it stale again
    return picture.getvalue()


def _show_the_rest() -> None:
    """As in Jupyter, so that no figure is lost, and none is drawn on by the next run's plot."""
    registry = import_module("matplotlib._pylab_helpers").Gcf
    managers = sorted(registry.get_all_fig_managers(), key=lambda manager: manager.num)
    registry.destroy_all()
    for figure in (manager.canvas.figure for manager in managers):
        is_displayed = getattr(figure, "_is_displayed", False) and not figure.stale
        if not is_displayed and any((figure.axes, figure.images, figure.lines, figure.texts)):
            display(figure)


def _watch_new_figures(registry: Any) -> None:
    add = registry._set_new_active_manager

    def add_until_the_run_ends(manager: Any) -> None:
        at_end_of_run(_show_the_rest)
        add(manager)

    registry._set_new_active_manager = staticmethod(add_until_the_run_ends)


def install() -> None:
    _watch_new_figures(import_module("matplotlib._pylab_helpers").Gcf)
    bases = import_module("matplotlib.backend_bases")
    bases.FigureManagerBase.show = show
    bases.FigureManagerBase.pyplot_show = classmethod(pyplot_show)
    bases._Backend.show = classmethod(pyplot_show)  # each backend copies this as it is imported
    import_module("matplotlib.figure").FigureBase._repr_png_ = _repr_png_
    import_module("matplotlib.axes").Axes._repr_png_ = _repr_png_  # what pandas' plot() returns
