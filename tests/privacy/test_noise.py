import random

import numpy as np
import pytest
import torch
from scipy import stats

from cellward.privacy import noise
from cellward.privacy.plan import Plan

pytestmark = pytest.mark.real_noise


def test_no_seed_reaches_noise_or_sampling():
    def draw():
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        return noise.gaussian(8, 1), noise.poisson_sample(200, 0.5)

    for first, second in zip(draw(), draw(), strict=True):
        assert not np.array_equal(first, second)


def test_a_plan_adds_normal_noise_of_multiplier_times_clip():
    plan = Plan(unit="subscriber", clip=0.5, noise_multiplier=6)
    noisy = plan.noised(np.full(200_000, 7.0))
    assert stats.kstest(noisy, stats.norm(7, 3).cdf).pvalue > 1e-9


def test_a_plan_samples_each_unit_independently():
    plan = Plan(unit="subscriber", clip=1, noise_multiplier=1, sample_rate=0.2)
    samples = [plan.sample(50) for _ in range(4000)]
    # A sampler of fixed size would have no variance.
    assert 6.5 < np.var([len(sample) for sample in samples]) < 9.5
    assert np.abs(np.bincount(np.concatenate(samples)) / 4000 - 0.2).max() < 0.05
