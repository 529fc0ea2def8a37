"""Choosing a format: by the options, then by the file's name, then by its first lines."""

import re

import polars as pl

from streamtree.errors import SettingsError
from streamtree.formats import parquet
from streamtree.formats.access_log import ACCESS_LOGS, AccessLog
from streamtree.formats.arff import Arff, ends_header, is_arff
from streamtree.formats.decoded import Context
from streamtree.formats.directives import W3cLog, ZeekLog, declared_format, directives_of
from streamtree.formats.json_lines import JsonLines
from streamtree.formats.libsvm import LIBSVM_LOOK, Libsvm
from streamtree.formats.line_format import LineFormat, lenient
from streamtree.formats.logfmt import LOGFMT_LINE, Logfmt
from streamtree.formats.options import ReadOptions
from streamtree.formats.patterns import Pattern
from streamtree.formats.spellings import COLOUR_CODE
from streamtree.formats.syslog import SYSLOG_LOOK, Syslog
from streamtree.formats.table_layout import open_table

COMPRESSED_SUFFIX = r"\.(?:gz|zstd?|xz|bz2|zip)"
_EXTENSIONS = {
    **{name: name for name in ("csv", "tsv", "jsonl", "arff", "logfmt", "libsvm")},
    **{"tab": "tsv", "ndjson": "jsonl", "json": "jsonl", "svm": "libsvm", "svmlight": "libsvm"},
}
_EXTENSION = re.compile(rf"\.([a-z]+)(?:[-.][0-9]+)*(?:{COMPRESSED_SUFFIX})?$")
_WITH_HEADER = {"arff": Arff, "w3c": W3cLog, "zeek": ZeekLog}
_HEADLESS = {"jsonl": JsonLines, "logfmt": Logfmt, "syslog": Syslog, "libsvm": Libsvm}
_LINES_STUDIED = 100

_LEVEL = r"(?i:trace|debug|info|notice|warn|warning|error|fatal|critical|severe)\b"
_LINE = pl.col("line").str
_LOOKS = {
    "jsonl": _LINE.contains(r"^\{"),
    **{
        name: pl.any_horizontal(map(_LINE.contains, patterns))
        for name, patterns in ACCESS_LOGS.items()
    },
    # A program's own log has a level where syslog has the host.
    "syslog": _LINE.contains(SYSLOG_LOOK) & ~_LINE.contains(rf"^[^:]*:[^ ]* +{_LEVEL} "),
    # A line of CSV with a space and an = in it is logfmt too, so the first key must be a word.
    "logfmt": _LINE.contains(r"^[\w.@-]+=") & _LINE.contains(LOGFMT_LINE),
    "libsvm": _LINE.contains(LIBSVM_LOOK),
}
# In a table a time has a cell to itself. In a log words follow it, and any comma is chance.
_IN_CELL = r"[^,;|\t ]"
_LOG_LINE = (
    rf'^[^,;|\t"]*[0-9]:[0-9]{{2}}:[0-9]{{2}}'
    rf"(?:,[0-9]{{3}}[ \]]|{_IN_CELL}*(?: +(?:\[|\w+\.)?{_LEVEL}|(?: +{_IN_CELL}+){{3}}))"
    r"|^\[?(?:DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)[:\]]"
)
_NOT_TEXT = {
    parquet.MAGIC + b"\x15": "Parquet is read from plain files, not pipes or compressed ones",
    b"PK\x03\x04": "a zip or a workbook is read from a plain file, not a pipe or an archive",
    b"Obj\x01": "this is an Avro file; Avro is read from topics, with --schema-registry",
    b"ARROW1": "this is an Arrow file; save it as Parquet",
    b"SQLite format 3": "this is a database; export a table as CSV",
    b"\x04\x22\x4d\x18": "this is compressed with lz4; pipe it through `lz4 -dc`",
}
_TAR_MAGIC = slice(257, 262)


def named_format(file_name: str, options: ReadOptions) -> str | None:
    """Return the format that the options or the file's extension give, if any."""
    match = _EXTENSION.search(file_name.lower())
    return options.format or (_EXTENSIONS.get(match[1]) if match else None)


def awaits_records(head: list[bytes]) -> bool:
    """Whether these lines are only the start of a header."""
    if is_arff(head):
        return not any(map(ends_header, head))
    return len(directives_of(head)) == len(head)


def open_format(head: list[bytes], name: str | None, options: ReadOptions) -> LineFormat:
    """Return the format of an input that begins with these lines, not all of them blank."""
    _require_text(head)
    context = new_context(options)
    if options.pattern is None and options.format is None and not options.describes_table:
        # Exports of these logs are often named .tsv or .csv.
        name = declared_format(head) or name or _by_content(head)
    if options.pattern is None and name in _WITH_HEADER:
        return _WITH_HEADER[name](head, context)
    if headless := headless_format(name, context):
        return headless
    is_guess = name is None and not options.describes_table
    if not (is_guess and _is_log(head)):
        table = open_table(head, context, {"tsv": "\t"}.get(name or ""))
        if not is_guess or len(table.names) > 1:
            return table
    raise SettingsError(
        "the format is not one that streamtree knows; give --format or --pattern, "
        r"such as --pattern '^(?P<time>\S+ \S+) (?P<level>\w+) (?P<message>.*)'"
    )


def new_context(options: ReadOptions) -> Context:
    return Context(options, decimal=options.decimal or ".")


def headless_format(name: str | None, context: Context) -> LineFormat | None:
    """Return the format if its records can be read without a header."""
    if context.options.pattern is not None:
        return Pattern([context.options.pattern], context)
    if name in ACCESS_LOGS:
        return AccessLog(name, context)
    return _HEADLESS[name](context) if name in _HEADLESS else None


def _require_text(head: list[bytes]) -> None:
    for magic, message in _NOT_TEXT.items():
        if head[0].startswith(magic):
            raise SettingsError(message)
    if head[0][_TAR_MAGIC] == b"ustar" and b"\0" in head[0]:
        raise SettingsError("this is a tar archive; unpack it, or pipe it through `tar -xO`")
    start = b"\n".join(line[:200] for line in head[:_LINES_STUDIED])
    if 4 * start.count(b"\0") > len(start):
        raise SettingsError("this is not UTF-8 text; if it is UTF-16, give --encoding utf-16")


def _studied(head: list[bytes]) -> pl.DataFrame:
    lines = [line for line in map(bytes.strip, head[: 10 * _LINES_STUDIED]) if line[:1] not in b"#"]
    studied = pl.Series("line", map(lenient, lines[:_LINES_STUDIED]), dtype=pl.String)
    return studied.str.replace_all(COLOUR_CODE, "").to_frame()


def _by_content(head: list[bytes]) -> str | None:
    if is_arff(head):
        return "arff"
    lines = _studied(head)
    for name, look in _LOOKS.items():
        if 2 * lines.select(look.sum()).item() >= max(len(lines), 1):
            return name
    return "jsonl" if len(lines) and lines.item(0, 0).startswith(("{", "[{")) else None


def _is_log(head: list[bytes]) -> bool:
    """The first line tells, since a table's is its header. Stack traces may outnumber the rest."""
    return _studied(head).head(1).select(_LINE.contains(_LOG_LINE).any()).item()
