"""Finds each contender's best batch size, then times them in turns."""

import os
import sys
import time
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import torch

from benchmarks.detector import fused, with_jax, with_onnx, with_torch
from benchmarks.detector.task import LARGEST_BATCH, Contender, Step, Task
from cellward.detector.architecture import Architecture

CONTENDERS: dict[str, Contender] = {
    "train": fused.train,
    "train_opacus": with_torch.opacus,
    "train_jax": with_jax.train,
    "train_nonprivate": with_torch.nonprivate,
    "score": fused.score,
    "score_onnxruntime": with_onnx.score,
    "score_pytorch": with_torch.score,
}
MODELS = {
    "privateer": Architecture.privateer(features=8),
    "default": Architecture.default(features=8),
    "untuned": Architecture(
        features=19,
        window=50,
        encoder=(37,),
        decoder=(23, 61),
        dropout=0.1,
        layer_norm=True,
        loss="mse",
    ),
}
TURNS = 4
SHORTEST_SECONDS = 0.25
"""A timing repeats the step until it has lasted this long."""
LONGEST_SECONDS = {"train": 0.5, "score": 0.25}
"""No larger batch is tried once a step takes this long. Cellward has levelled off by then."""
PEERS_LONGEST_SECONDS = 4.0


class Entry(NamedTuple):
    rate: float
    """Windows a second."""
    batch: int
    step: Step


def race(model: str, threads: int) -> dict[str, Any]:
    torch.set_flush_denormal(True)  # As the fused kernels and the other peers do.
    torch.set_num_threads(threads)
    architecture = MODELS[model]
    task = Task(architecture, threads)
    entries = {name: _best_batch(name, task) for name in CONTENDERS}
    for name in ("train", "score") if threads > 1 else ():
        entries[f"{name}_one_thread"] = _best_batch(name, Task(architecture, 1))
    turns = [{name: _rate(it.step, it.batch) for name, it in entries.items()} for _ in range(TURNS)]
    rates = {name: max(turn[name] for turn in turns) for name in entries}
    peers = {f"train_vs_{name}": rates[f"train_{name}"] for name in ("opacus", "jax", "nonprivate")}
    ratios = {name: rates["train"] / rate for name, rate in peers.items()}
    best_scorer = max(rates["score_onnxruntime"], rates["score_pytorch"])
    ratios["score_vs_best"] = rates["score"] / best_scorer
    return {
        "ratios": {name: round(ratio, 2) for name, ratio in ratios.items()},
        "train_windows_per_second": round(rates["train"]),
        "windows_per_second": {name: round(rate) for name, rate in rates.items()},
        "batch": {name: entry.batch for name, entry in entries.items()},
        "gain_from_threads": {
            name: round(rates[name] / rates.get(f"{name}_one_thread", rates[name]), 2)
            for name in ("train", "score")
        },
        "setting": {
            "model": model,
            "weights": architecture.size,
            "threads": threads,
            "processor": llvm.get_host_cpu_name(),
            "OPENBLAS_CORETYPE": os.environ.get("OPENBLAS_CORETYPE", "unset"),
        },
    }


def table(figures: dict[str, Any]) -> str:
    lines = [", ".join(f"{name} {value}" for name, value in figures["setting"].items()), ""]
    for name, rate in figures["windows_per_second"].items():
        lines.append(f"{name:20}{rate:>10,} windows/s at batch {figures['batch'][name]}")
    gains = {f"{name}_vs_one_thread": gain for name, gain in figures["gain_from_threads"].items()}
    ratios = figures["ratios"] | (gains if figures["setting"]["threads"] > 1 else {})
    return "\n".join([*lines, "", *(f"{name:20}{ratio:>10.2f}x" for name, ratio in ratios.items())])


def _best_batch(name: str, task: Task) -> Entry:
    """Double the batch until two in a row were no faster."""
    best, batch, longest = None, 8, LONGEST_SECONDS.get(name, PEERS_LONGEST_SECONDS)
    while True:
        step = CONTENDERS[name](task, batch)
        step()  # Compiles and allocates.
        entry = Entry(_rate(step, batch), batch, step)
        if best is None or entry.rate > best.rate:
            best = entry
        if batch >= min(4 * best.batch, LARGEST_BATCH) or batch / entry.rate > longest:
            print(f"{name}: best at batch {best.batch}, tried up to {batch}", file=sys.stderr)
            return best
        batch *= 2


def _rate(step: Step, batch: int) -> float:
    start, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < SHORTEST_SECONDS:
        step()
        steps += 1
    return steps * batch / seconds
