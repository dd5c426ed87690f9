"""A whole run: the dataset, the three stages, and the results."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

from crl_keras import files
from crl_keras.data import arrays, ingested, reading
from crl_keras.errors import InputError
from crl_keras.inference import compiled
from crl_keras.jobs import feasibility, results
from crl_keras.method.networks import weights
from crl_keras.runs import run_folder, run_record
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import Settings
from crl_keras.sources.simulator import catalogue
from crl_keras.training import cluster as clusters
from crl_keras.training import stages
from crl_keras.trust import assessment


def run(
    settings: Settings,
    path: files.Path,
    encoded: dict[str, stages.Tables] | None = None,
    report: bool = True,
    compile_it: bool = False,
) -> dict[str, Any]:
    """Trains into the run folder `path`, and returns the contents of its metrics.json.

    Passing one dictionary as `encoded` to several runs lets them share AE1's features.
    With `compile_it`, the run is ready for `predict` to start at once.
    """
    cluster = clusters.choose(settings.placement)
    with cluster.explained():
        # Everything that can be refused is, before minutes go into the data.
        feasibility.check(settings, cluster.replicas)
        if cluster.workers > 1:
            cluster.from_chief(lambda: run_folder.check_available(path, settings))
        print(cluster.announcement(), file=sys.stderr)
        if settings.networks.architecture == "pretrained":
            weights.read(settings.placement.trunk_dir)
        dataset = open_dataset(settings, cluster)
        with _opened(settings, path, dataset, cluster) as folder:
            stages.Trainer(settings, dataset, folder, cluster, assessment.assess, encoded).run()

            def conclude() -> bytes:
                pipeline = folder.pipeline()
                scores = results.write(folder, pipeline, dataset, path, report)
                if compile_it and not dataset.metadata.vectors:
                    compiled.make(folder, pipeline)
                folder.finish()
                return json.dumps(scores).encode()

            return json.loads(cluster.from_chief(conclude))


def identity(settings: Settings) -> str:
    """The dataset's place in a data folder."""
    if settings.ingested:
        return ingested.identity(settings.dataset)
    return catalogue.identity(settings.dataset, settings.data)


def ensure(settings: Settings) -> reading.Dataset:
    if settings.ingested:
        return reading.Dataset(files.data_folder(settings.placement.data_dir) / identity(settings))
    return catalogue.ensure(settings.dataset, settings.data, settings.placement)


def open_dataset(settings: Settings, cluster: clusters.Cluster) -> reading.Dataset:
    if cluster.workers > 1:
        # The chief goes first, since a shared folder may have no locks.
        cluster.from_chief(lambda: str(ensure(settings).folder).encode())
    dataset = ensure(settings)
    if dataset.metadata.crops:
        print(*ingested.diagnosis(dataset.metadata), sep="\n", file=sys.stderr)
    elif settings.ingested:
        print(arrays.encoder(settings.networks.architecture, dataset.metadata), file=sys.stderr)
    dataset.verify()
    return dataset


@contextlib.contextmanager
def _opened(
    settings: Settings,
    path: files.Path,
    dataset: reading.Dataset,
    cluster: clusters.Cluster,
) -> Iterator[RunFolder]:
    """The chief's run folder. Other workers get a scratch copy, and need not see the original."""
    rest = (identity(settings), dataset.metadata, cluster.hardware())
    with contextlib.ExitStack() as stack:
        opened = []

        def take_up() -> bytes:
            folder = stack.enter_context(RunFolder.training(path, settings, *rest))
            opened.append(folder)
            if settings.placement.reuse_from:
                source = RunFolder(settings.placement.reuse_from)
                shared = ", ".join(folder.reuse(source)) or "no stage, since the settings differ,"
                print(f"Reusing {shared} from {source.path}", file=sys.stderr)
            return folder.packed() if cluster.workers > 1 else b""

        packed = cluster.from_chief(take_up)
        recipe = run_record.recipe(settings, identity(settings), "ae2").encode()
        if cluster.most(cluster.from_chief(lambda: recipe) != recipe)[0]:
            raise InputError("The workers were given different flags, data or releases.")
        if not cluster.is_chief:
            scratch = stack.enter_context(files.scratch())
            zipfile.ZipFile(io.BytesIO(packed)).extractall(scratch)
            own = dataclasses.replace(settings.placement, reuse_from="")
            copied = RunFolder.training(
                scratch, dataclasses.replace(settings, placement=own), *rest
            )
            opened.append(stack.enter_context(copied))
        yield opened[0]
