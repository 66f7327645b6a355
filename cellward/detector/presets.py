"""The models that Cellward ships, each with the recipe that trains it."""

from pathlib import Path
from typing import Literal

from cellward.detector.architecture import Architecture
from cellward.detector.recipe import Recipe
from cellward.errors import CellwardError
from cellward.settings import Settings


class Preset(Settings):
    format: Literal[1] = 1
    architecture: Architecture
    recipe: Recipe


def preset(name: str, features: int, window: int | None = None) -> Preset:
    """The preset called `name`, or the one in that file, for this many features."""
    if name == "default":
        found = Preset(architecture=Architecture.default(1), recipe=Recipe())
    elif name == "privateer":
        recipe = Recipe(
            rounds=40,
            batch=128,
            windows_per_unit=2,
            optimiser="adam",
            learning_rate=0.001,
            slowdown=0,
            momentum=0.9,
            weight_decay=0.01,
            averaged=0,
        )
        found = Preset(architecture=Architecture.privateer(1), recipe=recipe)
    elif Path(name).is_file():
        found = Preset.load(Path(name))
    else:
        raise CellwardError(
            f"There is no preset {name!r}: choose default, privateer or a file from `tune`."
        )
    window = found.architecture.window if window is None else window
    return found.changed(architecture=found.architecture.changed(features=features, window=window))
