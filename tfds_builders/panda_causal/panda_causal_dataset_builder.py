"""The `panda_causal` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Six joints under the causal model of Figure 8, seen by two cameras (Table 6)."""

    REGIME = simulated.REGIMES["panda_causal"]
