"""What a user may say about how the input is written. All of it is optional."""

from dataclasses import asdict, dataclass, field
from typing import Any

from streamtree.errors import SettingsError

FORMATS = (
    *("csv", "tsv", "jsonl", "parquet", "arff", "libsvm"),
    *("logfmt", "common", "combined", "syslog", "w3c", "zeek"),
)
_CHOICES = {"format": FORMATS, "decimal": (".", ","), "dates": ("day-first", "month-first")}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _option(description: str, *, shown: bool = True) -> Any:
    return field(default=None, repr=shown, metadata={"help": description})


@dataclass(frozen=True)
class ReadOptions:
    """Each option left as None is worked out from the input."""

    format: str | None = _option(f"the input's format: {', '.join(FORMATS)}")
    encoding: str | None = _option("the input's text encoding, such as cp1252 (default: utf-8)")
    delimiter: str | None = _option("the character between a table's fields, or tab or space")
    decimal: str | None = _option("the decimal mark: . or ,")
    columns: tuple[str, ...] | None = _option("the names of a table's columns, in order")
    header_line: int | None = _option("the line that holds a table's header")
    no_header: bool | None = _option("a table's first line is a record")
    table: str | None = _option("the sheet of a workbook, or the file in a zip archive, to read")
    pattern: str | None = _option("a regular expression whose named groups are a line's fields")
    missing: tuple[str, ...] | None = _option("the values that mean missing, besides an empty one")
    numeric: tuple[str, ...] | None = _option("fields to read as numbers, whatever they look like")
    dates: str | None = _option("how to read 01/02/2024: day-first or month-first")
    text: tuple[str, ...] | None = _option("fields that are free text, whatever they look like")
    features: tuple[str, ...] | None = _option("only these fields are features")
    unwrap: str | None = _option("the record is the object at this dotted path, such as payload")
    schema_registry: str | None = _option(
        "the URL of the registry whose schemas frame the messages", shown=False
    )

    def __post_init__(self) -> None:
        for name in ("columns", "missing", "numeric", "text", "features"):
            if (values := getattr(self, name)) is not None:
                listed = values.split(",") if isinstance(values, str) else values
                object.__setattr__(self, name, tuple(str(value).strip() for value in listed))
        if self.delimiter in _DELIMITER_NAMES:
            object.__setattr__(self, "delimiter", _DELIMITER_NAMES[self.delimiter])
        self._check()

    def _check(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                listed = ", ".join(map(repr, choices))
                raise SettingsError(f"--{name} is {value!r}; the choices are {listed}")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise SettingsError(f"--delimiter is {mark!r}; give one ASCII character, tab or space")
        if self.header_line is not None and (self.header_line < 1 or self.no_header):
            raise SettingsError("--header-line is a line number, and cannot go with --no-header")
        if self.pattern is not None and self.format is not None:
            raise SettingsError("give --pattern or --format, not both")
        if self.columns is not None and not (self.columns and all(self.columns)):
            raise SettingsError("--columns has an empty name")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingsError(
                f"--encoding {self.encoding!r} is unknown; common ones are utf-8, cp1252, utf-16"
            ) from None

    def stored(self) -> dict[str, Any]:
        """Return the options that are set, for a checkpoint or a snapshot to keep.

        The registry is left out. Its address may hold a login, it may move as a broker may, and
        a snapshot from elsewhere must not decide where a login is sent.
        """
        options = asdict(self) | {"schema_registry": None}
        return {name: value for name, value in options.items() if value is not None}

    @property
    def describes_table(self) -> bool:
        """Whether an option was given that only makes sense for delimited text."""
        return any((self.delimiter, self.columns, self.header_line, self.no_header))
