"""Choosing a format: by the options, then by the file's name, then by its first lines."""

import re

import polars as pl

from streamtree.errors import SettingsError
from streamtree.formats.arff import Arff, is_arff
from streamtree.formats.decoded import Context
from streamtree.formats.json_lines import JsonLines
from streamtree.formats.line_format import LineFormat
from streamtree.formats.logfmt import LOGFMT_LINE, Logfmt
from streamtree.formats.options import ReadOptions
from streamtree.formats.patterns import ACCESS_LOGS, AccessLog, Pattern
from streamtree.formats.table_layout import open_table

_EXTENSIONS = {
    **{name: name for name in ("csv", "tsv", "jsonl", "arff", "logfmt")},
    **{"tab": "tsv", "ndjson": "jsonl", "json": "jsonl"},
}
_EXTENSION = re.compile(r"\.([a-z]+)(?:[-.][0-9]+)*(?:\.gz|\.zstd?)?$")
# A line of CSV with a space and an = in it is logfmt too, so the first key must be a plain word.
_LOOKS = {"jsonl": r"^\s*\{", **ACCESS_LOGS, "logfmt": r"^\s*[\w.@-]+="}
_LINES_STUDIED = 100


def open_format(head: list[bytes], file_name: str, options: ReadOptions) -> LineFormat:
    """Return the format of an input that begins with these lines, not all of them blank."""
    start = b"\n".join(line[:200] for line in head[:_LINES_STUDIED])
    if start.startswith(b"PK\x03\x04"):
        raise SettingsError("this is a zip archive or a workbook; unpack it, or save it as CSV")
    if 4 * start.count(b"\0") > len(start):
        raise SettingsError("this is not UTF-8 text; if it is UTF-16, give --encoding utf-16")
    name = None
    if options.pattern is None:
        name = options.format or _by_extension(file_name) or _by_content(head, options)
    if name == "jsonl" and re.match(rb"\s*(\[\s*\{|\{\n)", start):
        raise SettingsError(
            "this is one JSON document, not one object a line; `jq -c '.[]'` converts an array"
        )
    context = new_context(options)
    if name == "arff":
        return Arff(head, context)
    if headless := headless_format(name, context):
        return headless
    table = open_table(head, context, {"tsv": "\t"}.get(name or ""))
    if name is None and len(table.names) == 1 and not options.describes_table:
        raise SettingsError(
            "the format is not one that streamtree knows; give --format or --pattern"
        )
    return table


def new_context(options: ReadOptions) -> Context:
    return Context(options, decimal=options.decimal or ".")


def headless_format(name: str | None, context: Context) -> LineFormat | None:
    """Return the format if its records can be read without a header."""
    if context.options.pattern is not None:
        return Pattern(context.options.pattern, context)
    if name in ACCESS_LOGS:
        return AccessLog(name, context)
    if name == "logfmt":
        return Logfmt(context)
    return JsonLines(context) if name == "jsonl" else None


def _by_extension(file_name: str) -> str | None:
    match = _EXTENSION.search(file_name.lower())
    return _EXTENSIONS.get(match[1]) if match else None


def _by_content(head: list[bytes], options: ReadOptions) -> str | None:
    if options.describes_table:
        return "csv"
    if is_arff(head):
        return "arff"
    filled = list(filter(None, map(bytes.strip, head)))
    lines = pl.Series(
        [line.decode(errors="replace") for line in filled[:_LINES_STUDIED]], dtype=pl.String
    )
    for name, look in _LOOKS.items():
        alike = lines.str.contains(look)
        if name == "logfmt":
            alike &= lines.str.contains(LOGFMT_LINE)
        if alike.any() and 2 * alike.sum() >= len(lines):
            return name
    return "jsonl" if filled and filled[0].startswith((b"{", b"[{")) else None
