"""The `panda_causal` dataset."""

from crl_keras.data import builder, stills
from crl_keras.simulator import cameras, tables


class Builder(builder.PandaBuilder):
    """Six joints under the causal model of Figure 8, seen by two cameras (Table 6)."""

    REGIME = stills.Paired(
        tables.TABLE_6, cameras.TWO_CAMERAS, shifted=tables.TABLE_5, test_interventional=True
    )
