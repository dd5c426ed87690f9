"""The `panda_embodied_multi` dataset."""

from typing import ClassVar

import tensorflow_datasets as tfds

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Video in which environment k drives joints k and k + 2 (Appendix C.4.3)."""

    VERSION = tfds.core.Version("1.1.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {
        **builder.PandaBuilder.RELEASE_NOTES,
        "1.1.0": "The same frames, with `commands`: the direction of both joints' moves.",
    }
    REGIME = simulated.REGIMES["panda_embodied_multi"]
