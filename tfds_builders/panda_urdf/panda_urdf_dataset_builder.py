"""The `panda_urdf` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Any URDF's joints, independent, on the benchmark's table and seen by its two cameras."""

    REGIME = simulated.REGIMES["panda_urdf"]
