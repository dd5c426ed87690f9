"""The `panda_babbling` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Video in which all joints move at once, with the signs of their commands."""

    REGIME = simulated.REGIMES["panda_babbling"]
