"""Who the subscribers are and where they live: what stays the same from period to period."""

from dataclasses import dataclass

import numpy as np

from cellward.arrays import Doubles, Flags, Indices

KINDS = {"streamer": 20, "browser": 17, "uploader": 15, "camera": 25, "sensor": 13, "idle": 10}
"""Per cent of subscribers, on average over cells."""
PHONES = ("streamer", "browser", "uploader")


@dataclass(frozen=True)
class Population:
    """Arrays are (subscribers,), except those named after cells, which are (cells,)."""

    kind: Indices
    """Position in `KINDS`."""
    home: Indices
    phone: Flags
    mobile: Flags
    path_loss: Doubles
    """dB, in the home cell."""
    appetite: Doubles
    """Factor on every bitrate."""
    uplink_bias: Doubles
    """Standard normal: how this device's transmitter differs from the usual one."""
    downlink_bias: Doubles
    """Standard normal: the same for its receiver."""
    internet_bearer: Indices
    cell_path_loss: Doubles
    """dB, the mean."""
    cell_interference: Doubles
    """dB above the usual."""
    cell_peak: Doubles
    """The busiest hour of the day, UTC."""


def populate(subscribers: int, cells: int, seed: int) -> Population:
    """Each trait has its own stream, so a larger population begins with the smaller one."""
    fresh = iter(np.random.default_rng(seed).spawn(14))
    size = next(fresh).lognormal(0, 0.6, cells)
    mix = next(fresh).dirichlet(0.2 * np.array(list(KINDS.values())), cells)
    cell_path_loss = next(fresh).normal(73.5, 5, cells)
    home = next(fresh).choice(cells, subscribers, p=size / size.sum())
    kind = (next(fresh).random((subscribers, 1)) > mix.cumsum(axis=1)[home, :-1]).sum(axis=1)
    phone = np.isin(kind, [list(KINDS).index(name) for name in PHONES])
    return Population(
        kind=kind,
        home=home,
        phone=phone,
        mobile=phone & (next(fresh).random(subscribers) < 0.3),
        path_loss=next(fresh).normal(cell_path_loss[home], 9.5).clip(48, 98),
        appetite=next(fresh).lognormal(0, 0.3, subscribers),
        uplink_bias=next(fresh).standard_normal(subscribers),
        downlink_bias=next(fresh).standard_normal(subscribers),
        internet_bearer=(next(fresh).random(subscribers) < 0.8).astype(np.int64),
        cell_path_loss=cell_path_loss,
        cell_interference=next(fresh).normal(0, 2, cells),
        cell_peak=next(fresh).uniform(13, 21, cells),
    )
