"""Every error that the package raises on purpose."""


class BaconianError(Exception):
    """The base of all the package's errors."""


class UsageError(BaconianError):
    """A mistake that the user can mend. The command line prints it and exits with 2."""


class InappropriateParameterSetting(UsageError, ValueError):
    """A setting or argument is unknown, or has a value that cannot work."""


class WrongTypeError(InappropriateParameterSetting, TypeError):
    """A setting or argument has the wrong type."""


class MissedConfigError(InappropriateParameterSetting, IndexError):
    """A required setting is absent."""


class AttemptToChangeFreezeGlobalConfigError(UsageError):
    """The global configuration was changed while an experiment ran."""


class EnvNotExistedError(UsageError, ValueError):
    """An environment is unknown, retired, or needs a package that is not installed."""


class UnsupportedSpaceError(UsageError, TypeError):
    """An algorithm or network cannot work with an observation or action space."""


class DeviceError(UsageError):
    """The requested device does not exist."""


class CheckpointError(UsageError):
    """A checkpoint is damaged, too new, or does not fit the object that loads it."""


class DamagedCheckpointError(CheckpointError):
    """A checkpoint's file is missing, or is not as it was written."""


class RepeatedKeyError(InappropriateParameterSetting):
    """A setting is given twice, as `spellings`."""

    spellings: tuple[str, ...] = ()


class DataError(UsageError, ValueError):
    """A file of recorded episodes is damaged, or does not fit the task."""


class MissingExtraError(UsageError, ImportError):
    """A feature needs an optional package that is not installed."""


class LogPathOrFileNotExistedError(UsageError, FileNotFoundError):
    """A file, run folder or checkpoint is absent."""


class FolderInUseError(UsageError, FileExistsError):
    """Writing to a folder would destroy what it holds."""


class NotInitializedError(UsageError):
    """Variables were used before `init`, `load` or `copy_from` gave them values."""


class GlobalNameExistedError(UsageError):
    """Two objects in one graph have the same name."""


class ShapeNotCompatibleError(UsageError, ValueError):
    """An array does not have the shape that its space or scaler declares."""


class WrongValueRangeError(UsageError, ValueError):
    """A value lies outside the range that a scaler can invert."""


class StateOrActionOutOfBoundError(UsageError, ValueError):
    """An observation or action lies outside its space."""


class LogItemNotExisted(BaconianError):
    """Nothing was ever recorded under a key."""


class MemoryBufferLessThanBatchSizeError(BaconianError):
    """There are too few samples to train on."""


class NonFiniteError(BaconianError, FloatingPointError):
    """An observation, reward, policy output or loss is NaN or infinite."""


class StorageError(BaconianError, OSError):
    """A file could not be written, as on a full disk."""


class WorkerError(BaconianError):
    """A worker process failed or died."""


class RunsFailedError(BaconianError):
    """Some of the runs of a suite or a search failed."""


class FaultyEnvError(BaconianError):
    """`baconian check` has found an error."""
