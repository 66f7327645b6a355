"""The models that Cellward ships, each with the recipe that trains it."""

from cellward.detector.architecture import Architecture
from cellward.detector.recipe import Recipe
from cellward.errors import CellwardError

PRESETS = ("default", "privateer")


def preset(name: str, features: int, window: int | None = None) -> tuple[Architecture, Recipe]:
    if name == "default":
        small = Architecture.checked(
            features=features, window=24 if window is None else window, encoder=(12,), decoder=(12,)
        )
        return small, Recipe()
    if name == "privateer":
        recipe = Recipe(
            rounds=40,
            batch=128,
            windows_per_unit=2,
            optimiser="adam",
            learning_rate=0.003,
            weight_decay=0.01,
        )
        return Architecture.privateer(features, 120 if window is None else window), recipe
    raise CellwardError(f"There is no preset {name!r}: choose {' or '.join(PRESETS)}.")
