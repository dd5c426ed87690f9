"""The sizes that follow from a run's settings and its data. Nothing here imports TensorFlow."""

from __future__ import annotations

from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.settings import Phase, Settings


def poses_a_step(phase: Phase, metadata: schema.Metadata) -> int:
    """Appendix D.2 counts AE1's batch in images, and the LDR's for each contrast's classifier."""
    size = phase.schedule.batch_size
    per_stage = {"ae1": size // len(metadata.cameras), "ldr": size * len(metadata.contrasts)}
    return per_stage.get(phase.stage, size) // phase.schedule.clip * phase.schedule.clip


def known_active_size(settings: Settings, metadata: schema.Metadata) -> int | None:
    """The size of the active block, unless it is to be found. Fails if it cannot fit."""
    given, count = settings.networks.active_size, len(metadata.contrasts)
    if given == "auto":
        return None
    size = len(metadata.block) if given == "known" else int(given)
    if size > count:
        raise InputError(f"--active_size must be at most {count}, the number of interventions.")
    check_latent_size(settings, size)
    return size


def check_latent_size(settings: Settings, active_size: int) -> None:
    if 0 < settings.networks.latent_size < active_size:
        raise InputError(f"--latent_size must be at least {active_size}, the active block's size.")
