"""A job's settings, from flags or a TOML file. Each field is both a flag and a key."""

import argparse
import dataclasses
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamtree.errors import SettingsError
from streamtree.formats import ReadOptions

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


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


def _every(value: Any) -> Every:
    time = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(ms|s|m|h)", str(value))
    if time and float(time[1]) > 0:
        return Every(seconds=float(time[1]) * _SECONDS[time[2]])
    try:
        return Every(records=_count(value))
    except ValueError:
        raise ValueError("a number of records, or a time such as 30s, 5m or 1h") from None


def _client(value: Any) -> str:
    if value not in ("kafka-python", "confluent-kafka"):
        raise ValueError("kafka-python or confluent-kafka")
    return value


def _per(value: Any) -> str:
    if value not in ("key", "partition"):
        raise ValueError("key or partition")
    return value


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
    max_waiting: int = _option(100_000, _count, "N", "records that may wait for their labels")

    model: str = _option("iti", _text, "NAME", "iti, id5r, regressor or forest")
    set: dict[str, Any] = field(
        default_factory=dict, metadata=_about(_parameters, "NAME=VALUE", "a model parameter")
    )

    predictions: str | None = _option(None, _text, "DEST", "a JSON Lines file, - or a Kafka topic")
    rejects: str | None = _option(None, _text, "DEST", "where bad records go, with their reasons")
    explain: bool = _option(False, _switch, "", "add its path through the tree to each prediction")
    snapshots: str | None = _option(None, _text, "DEST", "a folder or a Kafka topic")
    snapshot_every: Every | None = field(default=None, metadata=_PERIOD)
    keep_snapshots: int = _option(50, _count, "N", "how many snapshots a folder keeps")
    overwrite: bool = _option(False, _switch, "", "replace the outputs of an earlier run")
    json: bool = _option(False, _switch, "", "print the closing summary as JSON")

    checkpoint: str | None = _option(None, _text, "DIR", "save state there, and resume from it")
    checkpoint_every: Every | None = field(default=None, metadata=_PERIOD)
    follow: bool = _option(False, _switch, "", "keep reading a growing file")
    until_end: bool = _option(False, _switch, "", "stop a topic at its present end")

    name: str | None = _option(None, _job_name, "NAME", "the Kafka group and transactional id")
    kafka_client: str = _option("kafka-python", _client, "NAME", "kafka-python or confluent-kafka")
    kafka: dict[str, Any] = field(
        default_factory=dict,
        repr=False,
        metadata=_about(_table, "NAME=VALUE", "a Kafka client setting, such as sasl.mechanism"),
    )
    skip_lost: bool = _option(False, _switch, "", "go on without what Kafka has deleted")
    metrics_port: int | None = _option(None, _port, "PORT", "serve Prometheus metrics there")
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
        for name, needed in (("snapshot_every", "snapshots"), ("checkpoint_every", "checkpoint")):
            if getattr(self, name) and not getattr(self, needed):
                raise SettingsError(f"{_flag(name)} needs {_flag(needed)}")

    def read_options(self) -> dict[str, Any]:
        """Return those of `read` that are set."""
        options = dataclasses.asdict(self.read)
        return {name: value for name, value in options.items() if value is not None}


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
        if name in values and not hasattr(args, name):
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
