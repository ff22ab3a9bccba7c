"""The error whose fix is an argument, which the command line turns into its own options."""


class OptionError(ValueError):
    """Bad input that one of `options`, the names of Python arguments, would settle."""

    def __init__(self, message: str, *options: str) -> None:
        super().__init__(message)
        self.options = options
