"""The errors that callers may want to tell apart."""


class DivergenceError(ValueError, ArithmeticError):
    """Training drove the loss or the weights to NaN, to infinity or to a huge value."""


class TooLargeError(ValueError, MemoryError):
    """The job is past a stated limit, or needs more memory than there is."""


class ModelFileError(ValueError):
    """A file is no saved model, is damaged, or comes from a newer fastml."""
