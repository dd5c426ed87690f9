"""The errors and warnings that users are meant to read."""


class InputError(ValueError):
    """Something the user supplied cannot be used. The message names the cause."""


class TrainingError(RuntimeError):
    """Training cannot go on. The message names the cause."""


class UnfamiliarFramesWarning(UserWarning):
    """`predict` was given frames that are unlike the training data."""


class UnrecoveredJointWarning(UserWarning):
    """`predict` gives a joint whose estimates calibration found to be of no use."""
