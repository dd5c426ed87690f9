"""The sizes that follow from a run's settings and its data. Nothing here imports TensorFlow."""

from __future__ import annotations

from collections.abc import Collection

from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.settings import STAGES, Phase, Settings

# Frames from which a stage learns what is usual.
DESCRIBED = 8000
# How often phase `harden` sees each of its frames, if there are enough.
_PASSES = 10
# To prepare one view, and to train AE1 on it, on two cores. Only their ratios matter much.
_MICROSECONDS = {
    "compact": (200, 45),
    "pretrained": (12_000, 100),
    "plain": (20, 150),
    "paper": (200, 10**6),
}


def poses_a_step(phase: Phase, metadata: schema.Metadata) -> int:
    """Appendix D.2 counts AE1's batch in images, and the LDR's for each contrast's classifier."""
    size = phase.schedule.batch_size
    per_stage = {"ae1": size // len(metadata.cameras), "ldr": size * len(metadata.contrasts)}
    return per_stage.get(phase.stage, size) // phase.schedule.clip * phase.schedule.clip


def hardened(phase: Phase, metadata: schema.Metadata) -> int:
    """The most frames to corrupt. Making one costs as much as several passes over it."""
    return max(phase.schedule.steps * poses_a_step(phase, metadata) // _PASSES, DESCRIBED)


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


def costs(settings: Settings, data: schema.Data, done: Collection[str]) -> list[tuple[str, float]]:
    """The parts of training that are not `done`, by their progress bars, with rough seconds."""
    metadata, (prepare, step) = data.metadata, _MICROSECONDS[settings.networks.architecture]
    # The simulator's records hold about ten frames.
    views = (metadata.training_frames or 10 * data.records["train"]) * len(metadata.cameras) / 1e6
    step //= 20 if metadata.vectors else 1
    verb = "Corrupting" if settings.networks.corrupted else "Reading"
    encoding, scoring = ("Encoding train", 2 * step * views), ("Scoring train", 10 * views)
    found = [("Listing train", 50 * views), (f"{verb} train", prepare * views)]
    for stage, after in zip(STAGES, ([encoding], [scoring], []), strict=True):
        for phase in (p for p in settings.phases if p.stage == stage and stage not in done):
            if phase.kind.distils:
                part = min(views, hardened(phase, metadata) * len(metadata.cameras) / 1e6)
                found += [
                    (encoding[0], 2 * step * part),
                    ("Corrupting train", 1.5 * prepare * part),
                ]
            each = step * phase.schedule.batch_size if stage == "ae1" else 1000 + 4000 * phase.pools
            found.append((f"Training {phase.name}", 2 + phase.schedule.steps * each / 1e6))
        found += after
    return found
