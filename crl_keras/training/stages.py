"""The three stages of Figure 1: what each is fed, and what it hands to the next."""

from __future__ import annotations

import dataclasses
import functools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from crl_keras.data import commands, schema, storage
from crl_keras.data.images import at_most
from crl_keras.method import active_block, contrasts, networks, precision, scores, speeds, terms
from crl_keras.method.networks import heads
from crl_keras.method.networks.base import AE1, AE2, Tensors
from crl_keras.method.pipeline import Batched, Pipeline
from crl_keras.runs.history import History, Progress
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import console
from crl_keras.settings import PHASES, STAGES, Phase, Settings
from crl_keras.training import corruption, directions, inputs, loop, sizes
from crl_keras.training.batches import Augmentation, Batches
from crl_keras.training.checkpoints import Checkpoints
from crl_keras.training.cluster import Cluster
from crl_keras.training.steps import Terms

# A table for each of `train` and `validation`.
Tables = dict[str, storage.Table]
_SPLITS = ("train", "validation")

# Frames whose features set the units of the LDR and AE2.
_SAMPLE = 200_000


@dataclasses.dataclass(frozen=True)
class Own:
    """A user's own `encoder` for the plain AE1, and `terms` that AE1 is to minimise too."""

    encoder: keras.Model | None = None
    terms: Sequence[Callable[[terms.View], Any]] = ()

    def added_to(self, phase: Phase, usual: Terms) -> tuple[Phase, Terms]:
        named = {f"own_{n}_{getattr(t, '__name__', 'term')}": t for n, t in enumerate(self.terms)}

        def every(*arguments: Any) -> object:
            found: Any = usual(*arguments)
            for name, term in named.items():
                setattr(found, name, lambda term=term: keras.ops.mean(term(found.view())))
            return found

        return dataclasses.replace(
            phase, weights={**phase.weights, **dict.fromkeys(named, 1.0)}
        ), every


class Trainer:
    """Trains the stages that `folder` does not hold yet, and saves each as it finishes.

    `assess` gives the findings that are saved with AE2.
    `encoded` keeps the last AE1's features, so that runs which share that AE1 read no image again.
    """

    def __init__(
        self,
        settings: Settings,
        dataset: schema.Data,
        folder: RunFolder,
        cluster: Cluster,
        assess: Callable[[AE2, Tables, schema.Metadata], dict[str, Any]],
        encoded: dict[str, Tables] | None = None,
        own: Own | None = None,
    ) -> None:
        self._own = own or Own()
        self._trained: list[Any] = []
        self._settings, self._dataset, self._metadata = settings, dataset, dataset.metadata
        self._folder, self._cluster, self._assess = folder, cluster, assess
        self._encoded = {} if encoded is None else encoded
        self._progress: dict[str, Progress] = {}
        self._architecture = networks.ARCHITECTURES[settings.networks.architecture]

    def run(self) -> Pipeline | None:
        """Returns the networks, if all three were trained now."""
        if not self._folder.has_stage("ae2"):
            recipe, done = self._folder.recipes["ae1"], self._folder.record.stages
            with console.overall(sizes.costs(self._settings, self._dataset, done)):
                if not ("ae1" in done and recipe in self._encoded):
                    self._encoded.clear()
                    self._encoded[recipe] = self._ae1()
                self._ae2(*self._ldr(self._encoded[recipe]))
        return Pipeline(*self._trained) if len(self._trained) == len(STAGES) else None

    def checkpoints(self, phase: str) -> Checkpoints:
        folder, seconds = self._folder, self._settings.placement.checkpoint_seconds
        return Checkpoints(folder.checkpoints(phase), seconds, folder.require_ownership)

    def _phases(self, stage: str) -> list[Phase]:
        return [phase for phase in self._settings.phases if phase.stage == stage]

    def _ae1(self) -> Tables:
        """Returns the labels, Y, each view's `mismatch`, and the head's estimates if it has one."""
        knowledge = self._settings.knowledge
        frames = {split: inputs.Frames(self._dataset, split, knowledge) for split in _SPLITS}

        def make() -> AE1:
            shapes, metadata = self._settings.networks, self._metadata
            head = heads.head(metadata, shapes) if self._settings.has_head else None
            if self._own.encoder is not None:
                return networks.plain.ae1(shapes, metadata.image_shape, head, self._own.encoder)
            trunk_dir = self._settings.placement.trunk_dir
            return networks.new_ae1(shapes, metadata.image_shape, head, trunk_dir)

        def encode(batch: Tensors) -> Tensors:
            found = ae1.watch(batch)
            return found | ({"head": ae1.head_logits(found["features"])} if ae1.head else {})

        def encoded(tables: Tables) -> Tables:
            unread = ("mismatch", *frames["train"].labels)
            found = _apply(encoder, tables, "Encoding", unread)
            return {s: found[s] | {n: table[n] for n in unread} for s, table in tables.items()}

        ae1, new = self._network("ae1", make), not self._folder.has_stage("ae1")
        if new:
            ae1.adapt(frames["train"].sample)
            if frames["train"].variances is not None:
                ae1.prefer(frames["train"].variances)
        if any(term.reads == "commanded" for term in self._settings.terms.values()):
            self._add_commanded(frames)
        prepare = inputs.preparer(ae1, len(frames["train"].rank))
        corrupted = {"train": self._settings.networks.corrupted, "validation": 0.0}
        kept = self._folder.prepared()
        tables = {s: found.table(prepare, corrupted[s], kept) for s, found in frames.items()}
        encoder = self._cluster.mapper(encode, ae1.inference_batch)
        if new:
            seen = tables["train"]
            for phase in self._phases("ae1"):
                if phase.kind.distils:
                    rows = {
                        split: at_most(len(found.rank), sizes.hardened(phase, self._metadata))
                        for split, found in frames.items()
                    }
                    clean = encoded({s: storage.select(tables[s], rows[s]) for s in _SPLITS})
                    share = corruption.HARDENING_SHARE
                    faulty = {s: frames[s].table(prepare, share, kept, rows[s]) for s in _SPLITS}
                    self._harden(phase, ae1, faulty, clean)
                    seen = faulty["train"]
                else:
                    self._teach(phase, ae1, tables)
            some = at_most(len(seen["contrast"]), sizes.DESCRIBED)
            describe = Batched(lambda b: {"found": ae1.describe(b)[1]}, ae1.inference_batch)
            ae1.oddness.adapt(describe({name: c[some] for name, c in seen.items()})["found"])
            self._save("ae1", ae1)
        found = encoded(tables)
        found["validation"]["shaken"] = _shaken(ae1, tables["validation"])
        return found

    def _teach(self, phase: Phase, ae1: AE1, tables: Tables) -> None:
        variables, found_speeds = [*ae1.trainable_variables], None
        if "commanded" in tables["train"] and (spread := self._settings.networks.speed_spread):
            holds = speeds.holds(tables["train"]["commanded"], tables["train"]["group"])
            with self._cluster.strategy.scope():
                found_speeds = speeds.Speeds(holds, spread)
            tables = tables | {"train": tables["train"] | holds}
            variables.append(found_speeds.variable)
        usual = functools.partial(terms.AE1Terms, ae1, speeds=found_speeds)
        phase, every = self._own.added_to(phase, usual)
        self._fit(phase, ae1, every, tables, ae1.augmentation, variables)

    def _add_commanded(self, frames: dict[str, inputs.Frames]) -> None:
        """Adds the label `commanded`: the running sum of the commands, or NaN where unknown."""
        told, unknown = {}, {}
        for split, found in frames.items():
            told[split], unknown[split] = (
                self._from_directions(found, split == "train")
                if found.commands is None
                else (found.commands, np.array(False))
            )
        units = commands.units(told["train"])
        for split, found in frames.items():
            commanded = commands.running_sum(told[split]) / units
            found.labels["commanded"] = np.where(unknown[split], np.nan, commanded).astype("f")

    def _from_directions(self, frames: inputs.Frames, guess: bool) -> tuple[np.ndarray, np.ndarray]:
        """The commands of one-joint episodes, and which are unknown even after a `guess`."""
        labels, count = frames.labels, len(self._metadata.contrasts)
        first, joint = commands.group_ends(labels["group"])[0], labels["contrast"]
        direction = labels.get("direction", np.zeros_like(joint))[first]
        if guess:
            direction = directions.guess(self._dataset, frames.sample, joint[first], direction)
        direction, elapsed = direction[labels["group"]], np.diff(labels["time"], prepend=0)
        elapsed[first] = np.nan
        unknown = np.eye(count, dtype=bool)[joint] & (direction == 0)[:, None]
        return commands.from_directions(joint, direction, elapsed, count), unknown

    def _harden(self, phase: Phase, ae1: AE1, faulty: Tables, clean: Tables) -> None:
        """Teaches AE1's encoder to make of a `faulty` image what it has made of the `clean` one."""
        names = sorted(clean["train"].keys() & {"features", "head"})
        units = {name: clean["train"][name][:_SAMPLE].std(axis=0) + 1e-6 for name in names}
        tables = {s: table | {n: clean[s][n] for n in names} for s, table in faulty.items()}
        stage_terms = functools.partial(terms.HardeningTerms, ae1, units)
        self._fit(phase, ae1, stage_terms, tables, ae1.augmentation, ae1.encoder_variables())

    def _ldr(self, tables: Tables) -> tuple[keras.Model, Tables]:
        """Returns the LDR, and the tables with its logits and score differences."""
        make = functools.partial(
            self._architecture.ldr,
            self._settings.networks,
            tables["train"]["features"][:_SAMPLE],
            len(self._metadata.contrasts),
        )
        ldr = self._network("ldr", make)
        if not self._folder.has_stage("ldr"):
            design, stage_terms = self._metadata.design, functools.partial(terms.LDRTerms, ldr)
            examples = {split: contrasts.examples(design, table) for split, table in tables.items()}
            for phase in self._phases("ldr"):
                self._fit(phase, ldr, stage_terms, examples)
            self._save("ldr", ldr)

        def differentiate(batch: Tensors) -> Tensors:
            features = batch["features"]
            return {"logits": ldr(features), "differences": scores.score_differences(ldr, features)}

        features = {split: {"features": table["features"]} for split, table in tables.items()}
        scored = _apply(self._cluster.mapper(differentiate, 512), features, "Scoring")
        return ldr, {split: table | scored[split] for split, table in tables.items()}

    def _ae2(self, ldr: keras.Model, tables: Tables) -> None:
        shapes = self._settings.networks
        findings: dict[str, Any] = {}
        source = self._metadata.design.guess if self._settings.has_head else "logits"
        logits = tables["train"][source][:_SAMPLE]
        active_size = sizes.known_active_size(self._settings, self._metadata)
        if active_size is None:
            findings["unexplained_by_size"] = active_block.unexplained(logits)
            active_size = active_block.size(findings["unexplained_by_size"])
            sizes.check_latent_size(self._settings, active_size)
        latent_size = shapes.latent_size or active_size

        # Under Eq. 9 the logits are left as they are: a latent equal to them has J_g^T d^i = e_i.
        guess = np.asarray
        if not self._metadata.design.elementwise:
            guess = active_block.first_guess(logits, active_size, latent_size).transform
        tables = {split: t | {"first_guess": guess(t[source][:])} for split, t in tables.items()}

        features = tables["train"]["features"][:_SAMPLE]
        ae2 = self._network(
            "ae2", lambda: self._architecture.ae2(shapes, features, latent_size, active_size)
        )
        scaling, rows = None, at_most(len(features), sizes.DESCRIBED)
        if shapes.feature_scaling == "scores":
            scaling = scores.scaling(features[rows], tables["train"]["differences"][rows])
        stage_terms = functools.partial(terms.AE2Terms, ldr, ae2, scaling=scaling)
        history = History()
        for phase in self._phases("ae2"):
            done = self._fit(phase, ae2, stage_terms, tables, watched=ae2.encoder.weights)
            history.add(phase.name, done.watches, done.snapshots)
        self._save("ae2", ae2, findings | self._assess(ae2, tables, self._metadata), history)

    def _save(
        self,
        stage: str,
        network: keras.Model,
        findings: dict[str, Any] | None = None,
        history: History | None = None,
    ) -> None:
        phases = {
            name: done for name, done in self._progress.items() if PHASES[name].stage == stage
        }
        self._trained.append(network)
        self._folder.save_stage(stage, network, phases, findings, history)

    def _network(self, stage: str, make: Callable[[], keras.Model]) -> keras.Model:
        """The stage's finished network, or else a new one whose weights the seed decides."""
        with self._cluster.strategy.scope():
            if self._folder.has_stage(stage):
                return self._folder.network(stage)
            keras.utils.set_random_seed(zlib.crc32(f"{self._settings.seed} {stage}".encode()))
            return make()

    def _fit(
        self,
        phase: Phase,
        network: keras.Model,
        stage_terms: Terms,
        tables: Tables,
        augmentation: Augmentation | None = None,
        variables: Sequence[keras.Variable] = (),
        watched: Sequence[keras.Variable] = (),
    ) -> Progress:
        """Runs the phase, on those `variables` or else on all of the network's."""
        name, design = phase.name, self._metadata.design
        size, schedule = sizes.poses_a_step(phase, self._metadata), phase.schedule
        seed, focused_from = (self._settings.seed, zlib.crc32(name.encode())), math.inf
        if design.staged and schedule.clip > 1:
            focused_from = schedule.steps - round(schedule.focus * schedule.steps)
        drawing = (size, seed, augmentation, schedule.clip)
        lesson = loop.Lesson(
            phase,
            variables or network.trainable_variables,
            stage_terms,
            Batches(tables["train"], *drawing, focused_from, schedule.window, design.moving),
            Batches(tables["validation"], *drawing, math.inf, schedule.window, design.moving),
            watched,
        )
        logs, checkpoints = self._folder.logs(name), self.checkpoints(name)
        with precision.computing_in(self._settings.networks.precision, network):
            self._progress[name] = loop.train(self._cluster, lesson, logs, checkpoints)
        return self._progress[name]


def _shaken(ae1: AE1, table: storage.Table) -> np.ndarray:
    """Y as a training step finds it, from only a part of each frame."""
    encode, size = Batched(lambda b: {"found": ae1.training_features(b)}, 256), ae1.inference_batch
    random, parts = np.random.default_rng(0), []
    for start in range(0, len(table["contrast"]), size):
        batch = {name: column[start : start + size] for name, column in table.items()}
        parts.append(encode(batch | ae1.augmentation(random, len(batch["contrast"])))["found"])
    return np.concatenate(parts)


def _apply(
    mapper: Callable[[storage.Table], Iterator[schema.Columns]],
    tables: Tables,
    verb: str,
    unread: Sequence[str] = (),
) -> Tables:
    found = {}
    for split, table in tables.items():
        read = {name: column for name, column in table.items() if name not in unread}
        rows = np.arange(len(next(iter(read.values()))))
        found[split] = storage.collect(mapper(read), rows, inputs.title(verb, split))
    return found
