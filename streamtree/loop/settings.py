"""A job's settings, from flags or a TOML file. Each field is both a flag and a key."""

import argparse
import contextlib
import dataclasses
import datetime
import functools
import math
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamtree.base.locations import Address, Locations, locate
from streamtree.errors import SettingsError
from streamtree.formats import ReadOptions

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Every(NamedTuple):
    """How often something is done: by records or by time."""

    records: int | None = None
    seconds: float | None = None


# Each reader takes a flag's text or a TOML value, and raises ValueError saying what it wants.


def _text(value: Any) -> str:
    if type(value) not in (str, int) or value == "":
        raise ValueError("text")
    return str(value)


def _paths(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list) else [value]))


def _names(value: Any) -> tuple[str, ...]:
    return _paths(_split(value) if isinstance(value, str) else value)


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _count(value: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]*(_[0-9]+)*", str(value)):
        raise ValueError("a whole number above 0")
    return int(value)


def _port(value: Any) -> int:
    if _count(value) >= 2**16:
        raise ValueError("a port from 1 to 65535")
    return int(value)


def _seconds(value: Any) -> float:
    time = re.fullmatch(r"([0-9]{0,6}\.?[0-9]{1,6}) ?(ms|s|m|h|d)", str(value))
    if not time or float(time[1]) == 0:
        raise ValueError("a time such as 90s, 30m, 72h or 14d")
    return float(time[1]) * _SECONDS[time[2]]


def _every(value: Any) -> Every:
    with contextlib.suppress(ValueError):
        return Every(seconds=_seconds(value))
    try:
        return Every(records=_count(value))
    except ValueError:
        raise ValueError("a number of records, or a time such as 30s, 5m or 1h") from None


def _one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if value not in choices:
            raise ValueError(" or ".join(choices))
        return value

    return read


def _label(value: Any) -> str | float:
    """`false` and `0` mean those values, and `007` stays text."""
    label = _literal(value)
    if isinstance(label, int | float) and math.isfinite(label):
        return label if isinstance(label, bool) or str(label) == str(value) else _text(value)
    return _text(value)


def _probability(value: Any) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(str(value)) <= 1:
            return float(value)
    raise ValueError("a probability from 0 to 1")


def _start(value: Any) -> str | datetime.datetime:
    if value in ("beginning", "end"):
        return value
    try:
        time = datetime.datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("beginning, end or a time such as 2026-03-01T12:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=datetime.UTC)


def _job_name(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", _text(value)):
        raise ValueError("at most 200 letters, digits, dots, dashes and underscores")
    return str(value)


def _table(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if not isinstance(value, list) or not all("=" in str(pair) for pair in value):
        raise ValueError("NAME=VALUE")
    return dict(str(pair).split("=", 1) for pair in value)


def _parameters(value: Any) -> dict[str, Any]:
    return {name: _literal(given) for name, given in _table(value).items()}


def _literal(value: Any) -> Any:
    """Read text as a TOML value or `none`; anything else stays text."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("none", "null"):
        return None
    try:
        return tomllib.loads(f"value = {value.lower() if value.istitle() else value}")["value"]
    except tomllib.TOMLDecodeError:
        return value


def _about(read: Callable[[Any], Any], metavar: str, text: str) -> dict[str, Any]:
    return {"read": read, "metavar": metavar, "help": text}


def _option(default: Any, read: Callable[[Any], Any], metavar: str, text: str) -> Any:
    return field(default=default, metadata=_about(read, metavar, text))


_client = _one_of("kafka-python", "confluent-kafka")
_per = _one_of("key", "partition")
_log_format = _one_of("text", "json")
# Settings that mean nothing without another.
_NEEDS = {
    "snapshot_every": "snapshots",
    "label_timeout": "id",
    "default_label": "label_timeout",
}
_PERIOD = _about(_every, "N", "a number of records, or a time such as 30s")


@dataclass(frozen=True)
class Settings:
    """What a job reads, learns and writes. docs/settings.md describes each field."""

    source: tuple[str, ...] = _option(
        (), _paths, "SOURCE", "files, a glob, - or kafka://host:port/topic"
    )
    target: str | None = _option(None, _text, "FIELD", "the field to predict")
    id: str | None = _option(None, _text, "FIELD", "carried to the output; not a feature")
    ignore: tuple[str, ...] = _option((), _names, "A,B", "fields that are not features")
    nominal: tuple[str, ...] = _option((), _names, "A,B", "fields whose numbers are categories")
    labels: tuple[str, ...] = _option((), _paths, "SOURCE", "labels that come later, joined by id")
    waiting_memory: int = _option(2_048, _count, "MIB", "memory for records that wait for labels")
    max_waiting: int | None = _option(None, _count, "N", "the most records that may wait")
    time: str | None = _option(None, _text, "FIELD", "when each record or label happened")
    label_timeout: float | None = _option(None, _seconds, "TIME", "how long a record waits, as 72h")
    default_label: str | float | None = _option(None, _label, "VALUE", "the label it gets then")

    model: str | None = _option(
        None,
        _text,
        "NAME",
        "iti (default), id5r, forest, regressor, forest-regressor, or your own MODULE:FUNCTION",
    )
    set: dict[str, Any] = field(
        default_factory=dict, metadata=_about(_parameters, "NAME=VALUE", "a model parameter")
    )
    from_model: str | None = _option(
        None, _text, "PATH", "start from a saved model, or from another job's checkpoint folder"
    )
    save_model: str | None = _option(None, _text, "FILE", "write the model there at the end")
    positive: str | float | None = _option(
        None, _label, "LABEL", "the class of precision and recall (default: the rarer of two)"
    )
    threshold: float | None = _option(
        None, _probability, "P", "predict the positive class from this probability up"
    )

    predictions: str | None = _option(None, _text, "DEST", "a JSON Lines file, - or a Kafka topic")
    rejects: str | None = _option(None, _text, "DEST", "where bad records go, with their reasons")
    keep: tuple[str, ...] = _option((), _names, "A,B", "fields to copy to predictions; * for all")
    explain: bool = _option(False, _switch, "", "add its path through the tree to each prediction")
    snapshots: str | None = _option(None, _text, "DEST", "a folder or a Kafka topic")
    snapshot_every: Every | None = field(default=None, metadata=_PERIOD)
    keep_snapshots: int = _option(50, _count, "N", "how many snapshots a folder keeps")
    overwrite: bool = _option(False, _switch, "", "replace the outputs of an earlier run")
    json: bool = _option(False, _switch, "", "print the closing summary as JSON")
    log_format: str = _option("text", _log_format, "FORMAT", "log lines as text or json")

    checkpoint: str | None = _option(None, _text, "DIR", "save state there, and resume from it")
    checkpoint_every: Every | None = field(default=None, metadata=_PERIOD)
    follow: bool = _option(False, _switch, "", "keep reading a growing file")
    start: str | datetime.datetime | None = _option(  # noqa: RUF009 (a field, and immutable)
        None, _start, "WHERE", "where a new job starts in a topic: beginning, end or a time"
    )
    until_end: bool = _option(False, _switch, "", "stop a topic at its present end")

    name: str | None = _option(None, _job_name, "NAME", "the Kafka group and transactional id")
    kafka_client: str = _option("kafka-python", _client, "NAME", "kafka-python or confluent-kafka")
    kafka: dict[str, Any] = field(
        default_factory=dict,
        repr=False,
        metadata=_about(_table, "NAME=VALUE", "a Kafka client setting, such as sasl.mechanism"),
    )
    skip_lost: bool = _option(False, _switch, "", "go on without what Kafka has deleted")
    skip_bad: bool = _option(False, _switch, "", "go on even if nearly every record is rejected")
    metrics_port: int | None = _option(None, _port, "PORT", "serve metrics and health checks there")
    metrics_host: str = _option("127.0.0.1", _text, "HOST", "the address that serves metrics")

    per: str = _option("key", _per, "WHAT", "a model for each key, or for each partition")
    model_memory: int = _option(512, _count, "MIB", "past this much, idle models leave memory")

    read: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        if not self.source:
            raise SettingsError("name a source: a file, a glob, - or kafka://host:port/topic")
        if self.labels and self.id is None:
            raise SettingsError("--labels needs --id, the field that joins a label to its record")
        if "-" in self.source and "-" in self.labels:
            raise SettingsError("records and --labels cannot both come from standard input")
        if self.follow and self.until_end:
            raise SettingsError("--follow and --until-end contradict each other; choose one")
        if self.snapshots == "-":
            raise SettingsError("--snapshots takes a folder or a Kafka address, not -")
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise SettingsError(f"{_flag(name)} needs {_flag(needed)}")
        if self.label_timeout and not (self.time or isinstance(self.locations.source, Address)):
            raise SettingsError(
                "--label-timeout on files needs --time, the field of each row's time"
            )
        if self.checkpoint_every and not self.is_lasting:
            raise SettingsError("--checkpoint-every needs --checkpoint")
        inputs = self.locations.inputs.values()
        if self.start and not any(isinstance(each, Address) for each in inputs):
            raise SettingsError("--start is for a topic; files are read from their beginning")

    @property
    def is_endless(self) -> bool:
        """Whether the job waits for more at the end of its source."""
        return self.follow or (isinstance(self.locations.source, Address) and not self.until_end)

    @property
    def is_lasting(self) -> bool:
        """Whether a restart goes on from where the job was."""
        return bool(self.checkpoint or self.locations.addresses)

    @property
    def named_fields(self) -> frozenset[str]:
        """The fields that some setting asks for."""
        roles = (self.target, self.id, self.time, *self.keep, *(self.read.features or ()))
        return frozenset(filter(None, roles))

    @functools.cached_property
    def locations(self) -> Locations:
        named = (self.labels, self.predictions, self.rejects, self.snapshots)
        return Locations(locate(self.source), *(locate(each) if each else None for each in named))

    def read_options(self) -> dict[str, Any]:
        """Return those of `read` that are set."""
        return self.read.stored()


def _read_option(option: dataclasses.Field[Any]) -> dict[str, Any]:
    kind = str(option.type)
    reader = _names if "tuple" in kind else _switch if "bool" in kind else _text
    metavar = "A,B" if reader is _names else option.name.upper()
    return _about(_count if "int" in kind else reader, metavar, option.metadata["help"])


_READ_OPTIONS = {option.name: _read_option(option) for option in dataclasses.fields(ReadOptions)}
_OPTIONS = {
    **{option.name: option.metadata for option in dataclasses.fields(Settings) if option.metadata},
    **_READ_OPTIONS,
}
# For commands that take only some of the flags.
READ_FLAGS = tuple(_READ_OPTIONS)
KAFKA_FLAGS = ("kafka", "kafka_client")
_CLUSTER_FLAGS = ("per", "model_memory")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_flags(
    parser: argparse.ArgumentParser,
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = (),
    cluster: bool = False,
) -> None:
    """Add `--config` and a flag for each setting, or for those named."""
    parser.add_argument("--config", metavar="FILE", help="settings in TOML; flags win")
    without = {*without, *(() if cluster else _CLUSTER_FLAGS)}
    for name, option in _OPTIONS.items():
        if name in without or (only is not None and name not in only):
            continue
        text = option["help"].replace("%", "%%")
        default = getattr(Settings, name, None)
        shape = {"metavar": option["metavar"], "help": text}
        if default:
            shape["help"] += f" (default: {default})"
        if name == "source":
            parser.add_argument(name, nargs="*", **shape)
        elif option["read"] is _switch:
            on, off = _flag(name), _flag(f"no_{name}".removeprefix("no_no_"))
            parser.add_argument(on, action="store_const", const=True, help=text)
            # The opposite overrides a TOML file.
            hidden: dict[str, Any] = {"dest": name, "help": argparse.SUPPRESS}
            parser.add_argument(off, action="store_const", const=False, **hidden)
        elif option["read"] in (_table, _parameters, _paths, _names):
            split = {"type": _split, "action": "extend"} if option["read"] is _names else {}
            parser.add_argument(_flag(name), **{"action": "append", **shape, **split})
        else:
            parser.add_argument(_flag(name), **shape)


def _split(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def read_values(args: argparse.Namespace) -> dict[str, Any]:
    """Return the settings that the user gave, checked one by one. Flags win over the file."""
    values = _read_config(args.config) if args.config else {}
    for name in _OPTIONS:
        given = getattr(args, name, None)
        if given is not None and given != []:
            value = _read_value(name, given, "SOURCE" if name == "source" else _flag(name))
            values[name] = {**values.get(name, {}), **value} if isinstance(value, dict) else value
    return values


def load_settings(args: argparse.Namespace) -> Settings:
    """Build the settings from a parser that `add_flags` prepared."""
    values = read_values(args)
    for name in _CLUSTER_FLAGS:
        if name in values and name not in vars(args):
            raise SettingsError(f"{args.config}: {_flag(name)[2:]} is a setting of `cluster` only")
    read = ReadOptions(**{name: values.pop(name) for name in _READ_OPTIONS if name in values})
    return Settings(**values, read=read)


def _read_value(name: str, value: Any, where: str) -> Any:
    try:
        return _OPTIONS[name]["read"](value)
    except ValueError as wanted:
        # A Kafka setting may hold a password.
        shown = "" if name == "kafka" else f", not {value!r}"
        raise SettingsError(f"{where} takes {wanted}{shown}") from None


def _read_config(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            table = tomllib.load(file)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in _OPTIONS:
            choices = ", ".join(_flag(name)[2:] for name in _OPTIONS)
            raise SettingsError(f"{path}: unknown setting {key!r}; choose from {choices}")
        values[name] = _read_value(name, value, f"{path}: {key}")
    return values
