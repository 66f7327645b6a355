"""Cellward's steps, through the functions that `train` and `score` call."""

import numpy as np

from benchmarks.detector.task import CLIP, LEARNING_RATE, NOISE_MULTIPLIER, Step, Task
from cellward.detector.descent import Descent
from cellward.detector.engine.interface import open_engine
from cellward.detector.optimiser import Optimiser
from cellward.detector.presets import preset
from cellward.detector.training import Units, noisy_sum
from cellward.privacy.plan import Plan


def train(task: Task, batch: int) -> Step:
    """Every window is a unit, as it is for the peers. That is the most clipping there can be."""
    engine = open_engine(task.architecture, threads=task.threads)
    units = Units.grouped(task.rows, task.ends(batch), np.arange(batch))
    plan = Plan(unit="window", clip=CLIP, noise_multiplier=NOISE_MULTIPLIER)
    recipe = preset("privateer", 1).recipe.changed(learning_rate=LEARNING_RATE)
    optimiser = Optimiser(recipe, Descent(task.architecture, 0), task.weights)

    def step() -> None:
        total = noisy_sum(engine, optimiser.weights, units, plan, 1)
        optimiser.step(total / (CLIP * batch))

    return step


def score(task: Task, batch: int) -> Step:
    engine, ends = open_engine(task.architecture, threads=task.threads), task.ends(batch)
    return lambda: engine.score(task.weights, task.rows, ends)
