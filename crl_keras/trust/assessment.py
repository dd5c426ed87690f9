"""Gathers, once training has ended, all that a run can tell without labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from crl_keras.data.schema import Metadata
from crl_keras.data.storage import Table
from crl_keras.method import scores
from crl_keras.method.networks.base import AE2, Tensors
from crl_keras.method.pipeline import Batched, through_ae2
from crl_keras.trust import familiarity, flattery, graph, verdicts

_MATRIX_POSES = 2000
# The jitter from which a coordinate is left out of the graph.
_HARDLY_SEEN = 0.12


def assess(ae2: AE2, tables: Mapping[str, Table], metadata: Metadata) -> dict[str, Any]:
    """From AE2's tables for `train` and `validation`, the findings that `metrics.json` lists."""

    def pull_back(batch: Tensors) -> Tensors:
        latent = ae2.encoder(batch["features"])
        return {"matrix": scores.pull_back(ae2.decoder, latent, batch["differences"])[1]}

    encoder = Batched(lambda batch: through_ae2(ae2, batch["features"]), 256)
    large = ("features", "differences")
    train, held_out = (
        {name: column for name, column in table.items() if name not in large}
        | encoder({"features": table["features"]})
        for table in (tables["train"], tables["validation"])
    )
    held_out["shaken"] = encoder({"features": held_out["shaken"]})["active"]
    sample = {name: tables["validation"][name][:_MATRIX_POSES] for name in large}
    matrix = np.abs(Batched(pull_back, 256)(sample)["matrix"]).mean(axis=0)
    found = verdicts.judge(train, held_out, matrix, metadata)
    findings = {
        "verdicts": [dataclasses.asdict(verdict) for verdict in found],
        "familiar": dataclasses.asdict(familiarity.Limits.fit(held_out)),
        "score_difference_matrix": matrix.tolist(),
    }
    if metadata.design.logged:
        findings["flattery"] = flattery.variance(train, held_out)
    if metadata.design.graph and not metadata.problems and len(found) == len(metadata.contrasts):
        # A failed coordinate's own shift is mere noise, against which any effect would look vast.
        # One that is hardly seen is guessed from the others, and would look like their child.
        sound = np.array([v.verdict != "failed" and v.jitter < _HARDLY_SEEN for v in found])
        recover = getattr(graph, metadata.design.graph)
        edges = recover(train["active"] * sound, train["contrast"], train["side"])
        findings["graph"] = [dataclasses.asdict(e) for e in edges if sound[e.parent]]
    return findings
