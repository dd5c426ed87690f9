"""The `panda_embodied_multi` dataset."""

from crl_keras.data import builder, episodes
from crl_keras.simulator import cameras, tables

_JOINTS = list(tables.EPISODE_RANGES)


class Builder(builder.PandaBuilder):
    """Video in which environment k drives joints k and k + 2 (Appendix C.4.3)."""

    REGIME = episodes.Video(
        tuple(zip(_JOINTS, _JOINTS[2:] + _JOINTS[:2], strict=True)), cameras.TWO_CAMERAS
    )
