"""The simulator is optional, since PyBullet must be compiled and recordings do not need it."""

import importlib.util

from crl_keras.errors import InputError


def require() -> None:
    if not all(map(importlib.util.find_spec, ("pybullet", "panda_gym", "trimesh"))):
        raise InputError(
            "This needs the simulator, which is not installed. In a clone, run `./run simulator`. "
            "In your own environment, run `pip install --no-build-isolation pybullet` and then "
            "`pip install '.[simulator]'`."
        )
