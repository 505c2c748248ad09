"""Each figure of the report as a function of finished results, which returns a matplotlib figure.

>>> from polargpu import figures
>>> figure = figures.space("results")
>>> figure.axes[0].set_xlabel("Left to right").get_text()
'Left to right'
>>> figure.savefig("space.pdf")
"""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

from matplotlib.figure import Figure

from polargpu.drawing.canvas import freeze_layout
from polargpu.drawing.render import in_any_script
from polargpu.errors import InputError
from polargpu.report.gallery import drawer_of
from polargpu.results.sample_file import has_sample, read_groups
from polargpu.results.store import Results, load
from polargpu.sections.base import Exhibit, listed
from polargpu.sections.registry import SECTIONS
from polargpu.sections.scene import Scene

_MAKERS = {make.__name__: (section, make) for section in SECTIONS for make in section.exhibits}
__all__ = ["available", *_MAKERS]


def available(results: Results | str | Path) -> dict[str, str]:
    """The names of the figures that these results have, and their titles."""
    scene = _scene(results)
    return {name: exhibit.title for name in _MAKERS if (exhibit := _exhibit(name, scene))}


def _scene(results: Results | str | Path) -> Scene:
    results = results if isinstance(results, Results) else load(results)
    if results.is_from_earlier_version:
        raise InputError(f"{results.folder} is from an earlier polargpu, and lacks what figures need. Run it again.")
    return Scene(results, read_groups(results) if has_sample(results) else {})


def _exhibit(name: str, scene: Scene) -> Exhibit | None:
    section, make = _MAKERS[name]
    return make(scene) if section.speaks_of(scene.results) else None


def _function_for(name: str) -> Callable[[Results | str | Path], Figure]:
    def draw(results: Results | str | Path) -> Figure:
        """The report's figure of this name, from a run or its folder."""
        if not (exhibit := _exhibit(name, _scene(results))):
            raise InputError(
                f"These results have nothing clear to show in {name}. They have {listed(available(results))}."
            )
        with in_any_script(exhibit.data):
            figure = resolve_name(drawer_of(_MAKERS[name][1]))(**exhibit.data)
            freeze_layout(figure)
        return figure

    draw.__name__ = draw.__qualname__ = name
    return draw


globals().update({name: _function_for(name) for name in _MAKERS})
