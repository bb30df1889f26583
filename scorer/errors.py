"""Every error that a user can put right. Each message names the cause and the fix."""


class AestheticError(Exception):
    """The base of all this library's errors."""


class InputError(AestheticError, ValueError):
    """An argument or table that can't be used as given."""


class ImageError(InputError):
    """An image that can't be read, or whose layout or range can't be told."""


class ModelError(AestheticError, RuntimeError):
    """Weights that can't be found or loaded, or that belong to another model."""


class CorruptFileError(ModelError):
    """A weight file that is cut short, or is no weight file at all."""


class StorageError(AestheticError, OSError):
    """A file or database that can't be read or written."""


class FailedImageWarning(UserWarning):
    """An image is blank, pure noise or not finite, so it ranks last."""


class UnreadImageWarning(UserWarning):
    """A picture in a folder can't be read here, so it was passed over."""
