"""Errors that a user can act on. Each message names its cause."""


class TiercelError(Exception):
    """Base of every refusal; commands print it as one line, with no traceback."""


class SettingError(TiercelError, ValueError):
    """A setting or a configuration file is wrong."""


class FrameError(TiercelError, ValueError):
    """One frame cannot be used; later ones may be fine."""


class BoxError(TiercelError, ValueError):
    """A box, or a file of them, cannot be used."""


class SourceError(TiercelError):
    """An input cannot be opened or has stopped being readable."""


class OutputError(TiercelError):
    """An output cannot be written, or writing it would destroy something."""


class ExecutorError(TiercelError):
    """An executor, or ROS 2 itself, is not available on this machine."""


class NoHardwareError(ExecutorError):
    """The machine has no such device at all, so passing over it is no news."""


class DeviceError(ExecutorError):
    """An accelerator failed, ran out of memory or gave a wrong result: its state is lost."""
