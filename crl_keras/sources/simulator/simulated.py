"""The regime behind each builder in `tfds_builders/`. Nothing here imports TensorFlow."""

from crl_keras.sources.simulator import babbling, episodes, regime, stills, tables
from crl_keras.sources.simulator.cameras import SIDE_CAMERA, TWO_CAMERAS

_JOINTS = list(tables.EPISODE_RANGES)

REGIMES: dict[str, regime.Regime] = {
    "panda_assumption_matched": stills.Paired(tables.TABLE_4, TWO_CAMERAS, shifted=tables.TABLE_5),
    "panda_single_camera": stills.Paired(tables.TABLE_3, SIDE_CAMERA),
    "panda_causal": stills.Paired(
        tables.TABLE_6, TWO_CAMERAS, shifted=tables.TABLE_5, test_interventional=True
    ),
    "panda_partial_block": stills.Unpaired(
        {"2,3,4": tables.soft_model((2, 3, 4)), "2,4": tables.soft_model((2, 4))}, TWO_CAMERAS
    ),
    "panda_embodied": episodes.Video(tuple((name,) for name in _JOINTS), TWO_CAMERAS),
    "panda_embodied_multi": episodes.Video(
        tuple(zip(_JOINTS, _JOINTS[2:] + _JOINTS[:2], strict=True)), TWO_CAMERAS
    ),
    "panda_babbling": babbling.Babbling(TWO_CAMERAS),
    "panda_urdf": stills.AnyRobot(),
}
