"""The errors that jaxpose raises on purpose. Each message is one line that names the cause."""


class JaxposeError(Exception):
    """The base of every error below."""


class DataError(JaxposeError, ValueError):
    """Arrays, labels or a data set that cannot be used."""


class DivergedError(JaxposeError, ArithmeticError):
    """Training left the range of floating-point numbers."""


class MediaError(JaxposeError):
    """A photo or video that cannot be read or written."""


class UnreachableError(MediaError):
    """A transient I/O error partway through a file. A retry may succeed."""


class FaceError(JaxposeError):
    """A photo or video that must show exactly one person, and does not."""


class ConfigError(JaxposeError):
    """A config that is missing, malformed or out of range."""


class StorageError(JaxposeError):
    """A model, gallery, tracks or output file that cannot be read or written."""


class DeviceError(JaxposeError):
    """A device that was asked for, and that JAX does not find."""


class InstallationError(JaxposeError):
    """A network file that is missing, damaged, or cannot be downloaded."""


class FallbackWarning(UserWarning):
    """No model was named, and `lite` is used because the face network is unavailable."""
