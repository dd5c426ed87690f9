"""The `panda_single_camera` dataset."""

from crl_keras.data import builder, stills
from crl_keras.simulator import cameras, tables


class Builder(builder.PandaBuilder):
    """Joints 2, 4 and 6, which move in the image plane of one camera (Table 3)."""

    REGIME = stills.Paired(tables.TABLE_3, cameras.SIDE_CAMERA)
