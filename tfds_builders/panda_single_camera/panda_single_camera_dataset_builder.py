"""The `panda_single_camera` dataset."""

from crl_keras.sources.simulator import builder, simulated


class Builder(builder.PandaBuilder):
    """Joints 2, 4 and 6, which move in the image plane of one camera (Table 3)."""

    REGIME = simulated.REGIMES["panda_single_camera"]
