"""The `panda_embodied` dataset."""

from crl_keras.data import builder, episodes
from crl_keras.simulator import cameras, tables


class Builder(builder.PandaBuilder):
    """Video in which each environment drives one joint (Appendix C.1)."""

    REGIME = episodes.Video(tuple((name,) for name in tables.EPISODE_RANGES), cameras.TWO_CAMERAS)
