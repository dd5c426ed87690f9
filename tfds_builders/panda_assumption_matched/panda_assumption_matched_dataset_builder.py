"""The `panda_assumption_matched` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Six independent joints seen by two cameras (Tables 4 and 5)."""

    REGIME = simulated.REGIMES["panda_assumption_matched"]
