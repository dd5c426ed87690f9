"""The `panda_embodied` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Video in which each environment drives one joint (Appendix C.1)."""

    REGIME = simulated.REGIMES["panda_embodied"]
