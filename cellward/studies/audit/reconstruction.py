"""A window rebuilt from one update, by searching for the window whose gradient matches it.

The attacker is helped: it knows the weights, which of the window's values are zero, and the
population's mean of the others.
"""

import numpy as np
import torch
from torch import Tensor

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.descent import Descent
from cellward.detector.explain.expectation import cut
from cellward.detector.likelihood_network import Parts
from cellward.detector.network import bias_of, losses, split
from cellward.detector.order import TrainOrder
from cellward.detector.scaling import scale
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.findings import Row
from cellward.studies.audit.rehearsal import bare_sites, lone_site, release
from cellward.telemetry.windows import window_ends

ARMS = {"none": (0, 0), "secure sum": (0, 1), "noise": (1, 0), "noise and secure sum": (1, 1)}
_WINDOWS = 12
_STEPS = 200
_COHORT = 3


def reconstruct(bench: Bench) -> list[Row]:
    """For each defence, the share of the variance about the attacker's prior that it recovers."""
    study, architecture = bench.study, bench.run.model.architecture
    values, weights = study.telemetry.values, architecture.initial_weights(bench.run.record.seed)
    ends = bench.chance.permutation(window_ends(study.telemetry, study.window, usable=study.usable))
    known = scale(cut(values, ends[:2000], study.window))
    prior = known.sum((0, 1)) / np.count_nonzero(known, axis=(0, 1)).clip(1)
    # An idle window has nothing to rebuild.
    telling = np.flatnonzero(np.count_nonzero(known.any(2), axis=1) >= study.window / 4)
    chosen = (telling if len(telling) else np.arange(len(known)))[: bench.afford(_WINDOWS)]
    truth = known[chosen]
    start = np.where(truth != 0, prior, 0).astype(np.float32)

    seen = [_updates(bench, weights, ends[chosen], *map(bool, arm)) for arm in ARMS.values()]
    updates, factors = (torch.tensor(np.concatenate(part)) for part in zip(*seen, strict=True))
    starts = torch.tensor(start).repeat(len(ARMS), 1, 1)
    found = _invert(architecture, weights, updates, factors, starts, bench.afford(_STEPS, least=20))
    return [
        {
            "defence": name,
            "samples recovered": _recovered(guess - truth, start - truth),
            "levels recovered": _recovered((guess - truth).mean(1), (start - truth).mean(1)),
        }
        for name, guess in zip(ARMS, np.split(found, len(ARMS)), strict=True)
    ]


def _updates(
    bench: Bench, weights: Floats, ends: Indices, noisy: bool, summed: bool
) -> tuple[Floats, Floats]:
    """(windows, size) what an edge with that one window releases, and the gradient's factors."""
    study, deal = bench.study, bench.deal(_COHORT)
    job = bench.job(deal, private=noisy)
    work: TrainOrder = job.train_order(job.count_order(), len(np.unique(bench.people())) / _COHORT)
    work = work.changed(plan=work.plan.changed(sample_rate=1, steps=1))
    others = bare_sites(study.telemetry, study.usable, deal, job)[1:] if summed else []
    updates = []
    for end in ends:
        rows = np.zeros(len(study.usable), bool)
        rows[end + 1 - study.window : end + 1] = True
        own = lone_site(study.telemetry.take(rows), np.ones(study.window, bool))
        updates.append(sum(release(site, work, weights) for site in (own, *others)))
    return np.array(updates), np.tile(Descent(job.architecture, work.noise).scale, (len(ends), 1))


def _invert(
    architecture: Architecture,
    weights: Floats,
    updates: Tensor,
    factors: Tensor,
    start: Tensor,
    steps: int,
) -> Floats:
    """(windows, steps, features), scaled. Clipping hides a gradient's length, so angles count."""
    copies = torch.tensor(weights).repeat(len(start), 1).requires_grad_()
    level = torch.zeros_like(start[:, :1], requires_grad=True)
    detail = torch.zeros_like(start, requires_grad=True)
    optimiser = torch.optim.Adam([{"params": level, "lr": 0.04}, {"params": detail, "lr": 0.02}])
    slowing = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        guess = start + (start != 0) * (level + detail)
        loss = losses(architecture, split(architecture, copies), guess, {}, _lstm).sum()
        (gradients,) = torch.autograd.grad(loss, copies, create_graph=True)
        miss = 1 - torch.cosine_similarity(gradients * factors, updates)
        level.grad, detail.grad = torch.autograd.grad((miss + 1e-6).log().sum(), (level, detail))
        optimiser.step()
        slowing.step()
    return (start + (start != 0) * (level + detail)).detach().nan_to_num().numpy()


def _lstm(name: str, parts: Parts, inputs: Tensor) -> Tensor:
    """Spelt out, since PyTorch's own takes no weights for each window."""
    driven = inputs @ parts[f"{name}.weight_ih"].mT + bias_of(name, parts)[:, None]
    recurrent = parts[f"{name}.weight_hh"].mT
    state = cell = inputs.new_zeros(len(inputs), 1, recurrent.shape[1])
    states = []
    for drive in driven.split(1, 1):  # type: ignore[no-untyped-call]
        admit, forget, offer, emit = torch.baddbmm(drive, state, recurrent).chunk(4, -1)
        cell = forget.sigmoid() * cell + admit.sigmoid() * offer.tanh()
        states.append(state := emit.sigmoid() * cell.tanh())
    return torch.cat(states, 1)


def _recovered(miss: Floats, prior_miss: Floats) -> float:
    """The median window's. Doing worse than the prior counts as 0."""
    own, prior = (np.square(one).reshape(len(one), -1).sum(1) for one in (miss, prior_miss))
    return float(np.median(1 - (own + 1e-12) / (prior + 1e-12)).clip(0))
