"""The base class of the builders in `tfds_builders/`."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, ClassVar

import joblib
import tensorflow_datasets as tfds
from joblib.externals import loky

from crl_keras import files
from crl_keras.data import features
from crl_keras.errors import InputError
from crl_keras.settings import DataSettings, flag_files
from crl_keras.sources.simulator import beam, regime, rendering


@dataclasses.dataclass(eq=False)
class PandaConfig(tfds.core.BuilderConfig):
    data: DataSettings = dataclasses.field(default_factory=DataSettings)


class PandaBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Renders a subclass's `REGIME` to TFRecords.

    A config's name is derived from everything that decides its data, because TFDS reuses any folder
    of the right name unchecked. A preset's name, such as "smoke", stands for that preset's config.
    """

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "First release."}
    REGIME: ClassVar[regime.Regime]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # `tfds build` builds every config listed here.
        cls.BUILDER_CONFIGS = [cls._new_config(cls._preset_data("default"))]

    def __init__(self, *, workers: int = 0, **kwargs: Any) -> None:
        """`workers` processes render the images; 0 is one a core. It never changes the data."""
        self._workers = workers or joblib.cpu_count()
        super().__init__(**kwargs)

    @classmethod
    def config_for(cls, data: DataSettings) -> PandaConfig:
        """The config to pass to the constructor for a dataset of any size."""
        config = cls._new_config(data)
        return cls.builder_configs.get(config.name, config)

    @classmethod
    def _new_config(cls, data: DataSettings) -> PandaConfig:
        splits = cls.REGIME.splits(data)
        digest = hashlib.sha256(repr(splits).encode()).hexdigest()
        name = f"{splits[0].records}_records_{data.renderer}_seed{data.data_seed}_{digest[:10]}"
        return PandaConfig(name=name, description=repr(data), data=data)

    @classmethod
    def _preset_data(cls, preset: str) -> DataSettings:
        return flag_files.preset_data(cls.name.removeprefix("panda_"), preset)

    def _create_builder_config(self, builder_config: Any, version: Any) -> Any:
        presets = {
            preset: self.config_for(self._preset_data(preset))
            for preset in flag_files.choices("preset")
        }
        known = presets | {config.name: config for config in presets.values()}
        if isinstance(builder_config, str) and builder_config in known:
            return known[builder_config]
        return super()._create_builder_config(builder_config, version)

    def _info(self) -> tfds.core.DatasetInfo:
        metadata = self.REGIME.metadata(self.builder_config.data)
        return self.dataset_info_from_configs(
            features=features.record(metadata),
            metadata=tfds.core.MetadataDict(metadata.to_json()),
            disable_shuffling=True,
        )

    def download_and_prepare(self, **kwargs: Any) -> None:
        """Builds the dataset, unless another process finishes doing so first."""
        folder = files.path(self.data_dir)
        if self.is_prepared():
            return super().download_and_prepare(**kwargs)
        with files.locked(folder.parent):
            # TFDS renames its work into place, so anything left under this name was interrupted.
            for entry in files.entries(folder.parent):
                if entry.name.startswith("incomplete."):
                    files.remove(entry)
            if self.is_prepared():
                self.info.read_from_directory(self.data_dir)
            super().download_and_prepare(**kwargs)
            files.remove_leftovers(folder.parent)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        splits = self.REGIME.splits(self.builder_config.data)
        return {split.name: self._generate_examples(split) for split in splits}

    def _generate_examples(self, split: regime.Split) -> Any:
        return beam.records(split)

    def _generate_splits(self, dl_manager: Any, download_config: Any) -> Sequence[Any]:
        """On Beam if it is asked for. TFDS's own plain build could not go on after a kill."""
        if download_config.max_examples_per_split:
            raise InputError("A part of a dataset cannot take its name. Build --config=smoke.")
        if download_config.beam_options or download_config.beam_runner:
            return super()._generate_splits(dl_manager, download_config)
        target = files.path(self.data_dir)
        kept = target.parent / f"{files.PARTIAL_PREFIX}{self.version}"
        splits = [
            rendering.write(
                split, self.info, self._get_filename_template(split.name), kept, self._workers
            )
            for split in self.REGIME.splits(self.builder_config.data)
        ]
        # Idle workers would hold their scenes, nearly half a gigabyte each, while training begins.
        loky.get_reusable_executor(reuse=True).shutdown()
        for name in (name for split in splits for name in split.filenames):
            shard: Any = kept / name
            shard.replace(target / name)
        return splits
