"""The `panda_partial_block` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Unpaired, soft interventions on an ancestrally closed block of joints (Theorem 1)."""

    REGIME = simulated.REGIMES["panda_partial_block"]
