"""The errors that streamtree raises on purpose. Each message is one line that names the cause."""


class StreamtreeError(Exception):
    """A job cannot go on. The command line prints the message and exits with status 1."""


class SettingsError(StreamtreeError, ValueError):
    """A parameter or setting is wrong. The command line exits with status 2."""


class RecordError(StreamtreeError, ValueError):
    """A record is refused. The model is as it was."""


class FormatError(StreamtreeError, ValueError):
    """A snapshot, saved model or checkpoint is damaged, or written by a newer release."""


class Unavailable(StreamtreeError):
    """Kafka or a schema registry did not do what was asked, and may do it later."""
