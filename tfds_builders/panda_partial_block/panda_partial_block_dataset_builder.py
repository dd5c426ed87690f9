"""The `panda_partial_block` dataset."""

from crl_keras.data import builder, stills
from crl_keras.simulator import cameras, tables


class Builder(builder.PandaBuilder):
    """Unpaired, soft interventions on an ancestrally closed block of joints (Theorem 1)."""

    REGIME = stills.Unpaired(
        {"2,3,4": tables.soft_model((2, 3, 4)), "2,4": tables.soft_model((2, 4))},
        cameras.TWO_CAMERAS,
    )
