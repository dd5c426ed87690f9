"""The `panda_assumption_matched` dataset."""

from crl_keras.data import builder, stills
from crl_keras.simulator import cameras, tables


class Builder(builder.PandaBuilder):
    """Six independent joints seen by two cameras (Tables 4 and 5)."""

    REGIME = stills.Paired(tables.TABLE_4, cameras.TWO_CAMERAS, shifted=tables.TABLE_5)
