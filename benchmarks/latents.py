"""`crl_keras.fit` on the usual benchmarks of CRL: mixed vectors, and coloured shapes.

./run python benchmarks/latents.py --case=paired,single,large,shapes --seeds=0,1,2 [-- FLAGS]
"""

import colorsys
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from absl import app, flags
from scipy import optimize

import crl_keras
from crl_keras import files
from crl_keras.data import arrays, images
from crl_keras.data.commands import correlations

CASES = flags.DEFINE_list("case", "paired,single,large,shapes", "Which to run.")
SEEDS = flags.DEFINE_list("seeds", "0", "Each seeds a model, its data and the training.")
RATES = flags.DEFINE_list("rates", "0.002,0.005,0.015", "Learning rates of the baseline.")


class Model:
    """Linear and Gaussian, with a random graph of about one edge for each latent."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        signs, sizes = random.choice([-1, 1], (size, size)), random.uniform(0.5, 1, (size, size))
        self.edges = np.triu(signs * sizes * (random.random((size, size)) < 2 / size), 1)
        self.noise, self.random = random.uniform(0.7, 1.2, size), random
        self.means = random.uniform(1, 2, (size, 2)) * [1, -1]
        self.spreads = random.uniform(0.5, 1, (size, 2))

    def draw(self, count: int, target: int = -1, side: int = 0) -> np.ndarray:
        z = self.random.normal(size=(count, len(self.noise)))
        for j in range(z.shape[1]):
            usual = z[:, :j] @ self.edges[:j, j] + self.noise[j] * z[:, j]
            z[:, j] = (
                self.means[j, side] + self.spreads[j, side] * z[:, j] if j == target else usual
            )
        return z


def network(size: int, outputs: int, random: np.random.Generator) -> Callable:
    first, *others = (random.normal(size=(n, outputs)) / n**0.5 for n in (size, outputs, outputs))

    def mix(z: np.ndarray) -> np.ndarray:
        x = z @ first
        for weights in others:
            x = np.maximum(x, 0.2 * x) @ weights
        return x

    return mix


def shapes(z: np.ndarray) -> np.ndarray:
    """A disc at (z0, z1) of hue z2, and a white square at (z3, z4), on a ground of random grey."""
    share = np.clip(0.5 + z / 9, 0, 1)
    y, x = (np.indices((48, 48))[:, None, None] - 48 * share.T[..., None, None]).astype("f")
    disc = np.clip(6 - np.hypot(x[0], y[1]), 0, 1)[..., None]
    square = np.clip(4 - np.maximum(np.abs(x[3]), np.abs(y[4])), 0, 1)[..., None]
    hue = np.array([colorsys.hsv_to_rgb(0.8 * h, 1, 1) for h in share[:, 2]], "f")[:, None, None]
    ground = np.random.default_rng(0).uniform(0, 0.3, (len(z), 1, 1, 1)).astype("f")
    return (255 * ((ground + disc * (hue - ground)) * (1 - square) + square)).astype(np.uint8)


def _mcc(latent: np.ndarray, truth: np.ndarray) -> float:
    alike = np.abs(correlations(latent, truth))
    return float(alike[optimize.linear_sum_assignment(alike, True)].mean())


def _contrastive(x: np.ndarray, labels: dict, flags: dict) -> Callable:
    """Buchholz et al.'s classifier on our encoder, with AE1's own schedule."""
    from crl_keras.jobs import fit
    from crl_keras.jobs.baselines import encoders, task

    data = arrays.given(x, labels)
    with files.scratch() as folder:
        model = encoders.contrastive(
            task.Task(fit.settings_for(data.metadata, flags), data, folder)
        )
    return lambda points: model(images.as_views(points)).numpy()


def measure(case: str, seed: int, **flags: Any) -> Iterator[str]:
    random = np.random.default_rng(seed)
    size, count = 10 if case == "large" else 5, 1500 if case == "shapes" else 5000
    model = Model(size, random)
    mix = shapes if case == "shapes" else network(size, 100 if case == "large" else 40, random)
    sides = (0, 1) if case in {"paired", "shapes"} else (0,)
    classes = [(-1, 0), *((j, side) for j in range(size) for side in sides)]
    x = np.concatenate([mix(model.draw(count, *each)) for each in classes])
    target, side = np.repeat(classes, count, axis=0).T
    labels = {
        "environment": np.where(target < 0, "observational", target.astype(str)),
        "side": side if len(sides) == 2 else None,
    }
    started = time.perf_counter()
    found = crl_keras.fit(x, labels["environment"], labels["side"], seed=seed, **flags)
    seconds, fresh = time.perf_counter() - started, model.draw(2000)
    true = {(parent, child) for parent, child in np.argwhere(model.edges).tolist()}
    yield (
        f"MCC {found.score(mix(fresh), fresh)['mcc']:.4f} in {seconds:.0f} s; {len(true)} edges, "
        f"{len(true - set(found.graph))} missed, {len(set(found.graph) - true)} false; "
        f"{found.verdicts.count('trusted')} trusted"
    )
    for rate in RATES.value if case == "large" else ():
        encode = _contrastive(x, labels, flags | {"seed": seed, "ae1_learning_rate": rate})
        yield f"contrastive, at a rate of {rate}: MCC {_mcc(encode(mix(fresh)), fresh):.4f}"


def main(arguments: list[str]) -> None:
    typed = dict(flag.removeprefix("--").split("=") for flag in arguments[1:])
    for case, seed in itertools.product(CASES.value, SEEDS.value):
        for line in measure(case, int(seed), **typed):
            print(f"{case}, seed {seed}: {line}", flush=True)


if __name__ == "__main__":
    app.run(main)
