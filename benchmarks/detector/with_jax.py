"""DP-SGD as `jit(vmap(grad))`, with input products taken out of the loop over time."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.detector.task import CLIP, LEARNING_RATE, NOISE_MULTIPLIER, Step, Task
from cellward.detector.architecture import NORM_EPSILON, Architecture
from cellward.detector.likelihood import FREEDOM, REACH

Parts = dict[str, Array]
State = tuple[Parts, Parts, Parts, Array]


def lstm(parts: Parts, name: str, inputs: Array, steps: int) -> Array:
    """(steps, width) from (steps, inputs), or from (1, inputs) that every step reads."""
    gates = inputs @ parts[f"{name}.weight_ih"].T + parts[f"{name}.bias_ih"]
    gates = jnp.broadcast_to(gates + parts.get(f"{name}.bias_hh", 0), (steps, gates.shape[1]))

    def step(carry: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], Array]:
        state, cell = carry
        admit, forget, offer, emit = jnp.split(given + parts[f"{name}.weight_hh"] @ state, 4)
        cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(admit) * jnp.tanh(offer)
        state = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return (state, cell), state

    start = jnp.zeros(gates.shape[1] // 4)
    return jax.lax.scan(step, (start, start), gates)[1]


def autoencoder_loss(architecture: Architecture, parts: Parts, window: Array, key: Array) -> Array:
    values, keep = window, 1 - architecture.dropout
    for number, (name, _, _, summarises) in enumerate(architecture.layers):
        values = lstm(parts, name, values, architecture.window)
        values = values[-1:] if summarises else values
        if architecture.layer_norm:
            values = jax.nn.standardize(values, epsilon=NORM_EPSILON)
            values = values * parts[f"{name}.norm_weight"] + parts[f"{name}.norm_bias"]
        if architecture.dropout:
            kept = jax.random.bernoulli(jax.random.fold_in(key, number), keep, values.shape)
            values = values * kept / keep
    miss = values @ parts["head.weight"].T + parts["head.bias"] - window
    return jnp.mean(jnp.abs(miss) if architecture.loss == "l1" else miss**2)


def default_loss(architecture: Architecture, parts: Parts, window: Array, key: Array) -> Array:
    steps, present = architecture.window, window != 0
    busy = present.any(1, keepdims=True)
    whitening = jax.lax.stop_gradient(parts["whitening"])
    sums = jnp.broadcast_to(whitening[:, 0], window.shape)
    for feature, column in enumerate(whitening.T[1:]):
        expected = -sums[:, feature] / column[feature]
        sums += jnp.where(present[:, feature], window[:, feature], expected)[:, None] * column
    white = sums * present
    inputs = jnp.hstack([jnp.clip(white / REACH, -1, 1), 2.0 * busy - 1])
    code = jnp.tanh(parts["code.weight"] @ lstm(parts, "encoder.0", inputs, steps)[-1])
    after = jnp.pad(inputs[:0:-1], ((1, 0), (0, 0)))
    fed = jnp.hstack([after, jnp.broadcast_to(code, (steps, len(code)))])
    states = lstm(parts, "decoder.0", fed, steps)[::-1]
    odds = states @ parts["busy.weight"] + parts["busy.bias"]
    timing = jax.nn.softplus((1 - 2 * busy[:, 0]) * odds)
    pattern = busy * jax.nn.softplus((1 - 2 * present) * parts["present"])
    miss = present * (white - states @ parts["head.weight"].T)
    misfit = (FREEDOM + 1) / 2 * jnp.log1p(miss**2 / FREEDOM)
    moments = jnp.tril(white.T @ jnp.hstack([jnp.ones((steps, 1)), white]), 1)
    moments -= jnp.diag(present.sum(0), 1)[:-1]
    return (timing.sum() + (pattern + misfit).sum() + (moments * parts["whitening"]).sum()) / steps


def per_window_gradients(architecture: Architecture) -> Callable[[Parts, Array, Array], Parts]:
    loss = default_loss if architecture.loss == "likelihood" else autoencoder_loss
    return jax.vmap(jax.grad(partial(loss, architecture)), (None, 0, 0))


def train(task: Task, batch: int) -> Step:
    """With JAX's ordinary noise, which is cheaper than secure noise."""
    gradients_of = per_window_gradients(task.architecture)

    @partial(jax.jit, donate_argnums=0)
    def update(state: State, windows: Array) -> State:
        parts, velocity, variance, count = state
        masks, draws = jax.random.split(jax.random.key(count))
        gradients = gradients_of(parts, windows, jax.random.split(masks, batch))
        squares = sum(jnp.sum(part.reshape(batch, -1) ** 2, 1) for part in gradients.values())
        factors = jnp.minimum(1, CLIP / jnp.sqrt(squares))
        noise = jax.random.normal(draws, (task.architecture.size,)) * NOISE_MULTIPLIER * CLIP
        for name, part in task.architecture.views(noise).items():  # type: ignore[type-var]
            mean = (jnp.tensordot(factors, gradients[name], 1) + part) / batch
            velocity[name] += 0.1 * (mean - velocity[name])
            variance[name] += 0.001 * (mean**2 - variance[name])
            spread = jnp.sqrt(variance[name] / (1 - 0.999**count)) + 1e-8
            direction = velocity[name] / (1 - 0.9**count) / spread
            parts[name] -= LEARNING_RATE * (direction + 0.01 * parts[name])
        return parts, velocity, variance, count + 1

    parts = jax.tree.map(jnp.array, task.architecture.views(task.weights))
    velocity, variance = (jax.tree.map(jnp.zeros_like, parts) for _ in range(2))
    state, windows = (parts, velocity, variance, jnp.array(1)), jnp.array(task.windows(batch))

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(update(state, windows))  # type: ignore[no-untyped-call]

    return step
