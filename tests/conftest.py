import os

import filelock
import hypothesis
import pytest
from running import TINY, train

from crl_keras import runtime

# Two test processes share the machine, and small networks gain little from threads.
for library in ("TF_NUM_INTRAOP", "TF_NUM_INTEROP", "OMP_NUM", "OPENBLAS_NUM"):
    os.environ[f"{library}_THREADS"] = "1"
runtime.start({"preset": "smoke"})
tf = runtime.tensorflow()
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
)
hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


LONGEST = (
    "all_experiments",
    "devices",
    "blocks",
    "training",
    "command_logs",
    "silent_faults",
    "fit",
    "own_robot",
    "methods",
    "ingest",
    "resume",
    "commands",
    "recorder",
    "live",
)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that both test processes finish together."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def run_dir(tmp_path_factory, data_dir):
    """A finished run of the main job. Tests that change it work on a copy."""
    path = tmp_path_factory.mktemp("runs") / "main"
    train(path, data_dir, *TINY)
    return path


@pytest.fixture(scope="session")
def dataset(run_dir, data_dir):
    """The dataset of `run_dir`."""
    from crl_keras.data import reading
    from crl_keras.runs.run_folder import RunFolder

    return reading.Dataset(data_dir / RunFolder(run_dir).record.dataset)


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    """The folder of `learned.make`, which the test processes share."""
    import learned

    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "arm"
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            learned.make(folder)
    return folder
