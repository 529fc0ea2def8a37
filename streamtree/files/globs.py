"""From the paths and globs that a user gives to files in reading order."""

import glob
import os
import re
import zlib
from pathlib import Path

from streamtree.base.escape import printable
from streamtree.errors import SettingsError
from streamtree.formats.detect import COMPRESSED_SUFFIX

STANDARD_INPUT = "-"
_DIGITS = re.compile(r"([0-9]+)")
_NUMBERED_BACKUP = re.compile(rf".*\.[0-9]+(?:{COMPRESSED_SUFFIX})?")
# Bytes at each end of a file that its fingerprint covers.
_FINGERPRINT_BYTES = 2**16


def resolve(given: list[str]) -> list[str]:
    """Expand globs, drop repeats, and put numbered files in natural order."""
    if STANDARD_INPUT in given:
        if len(given) > 1:
            raise SettingsError("standard input (-) cannot be read together with files")
        return given
    found: dict[str, str] = {}
    for pattern in given:
        for path in _expand(os.path.expanduser(pattern)):
            found.setdefault(os.path.realpath(path), path)
    if not found:
        raise SettingsError("no input was given")
    # A shell has already expanded most globs, with part-10 before part-2. So names that differ
    # only in their digits are sorted, and otherwise the user's order stands.
    series: dict[str, list[str]] = {}
    for path in found.values():
        series.setdefault(_DIGITS.sub("0", path), []).append(path)
    ordered = list(found.values())
    places = {path: place for place, path in enumerate(ordered)}
    for alike in series.values():
        natural = sorted(alike, key=natural_order)
        oldest_first = alike == natural[::-1] and _NUMBERED_BACKUP.fullmatch(alike[0])
        for path, replacement in zip(alike, alike if oldest_first else natural, strict=True):
            ordered[places[path]] = replacement
    return ordered


def _expand(pattern: str) -> list[str]:
    name = printable(pattern)
    if os.path.isdir(pattern):
        if parts := _parquet_parts(Path(pattern)):
            return sorted(parts, key=natural_order)
        files = "**/*.csv" if any(Path(pattern).glob("*=*/")) else "*.csv"
        raise SettingsError(f"{name} is a folder; give a glob such as '{name.rstrip('/')}/{files}'")
    if os.path.exists(pattern):
        return [pattern]
    matches = [path for path in glob.glob(pattern, recursive=True) if os.path.isfile(path)]
    if not matches:
        raise SettingsError(
            f"no file {'matches' if glob.has_magic(pattern) else 'is named'} {name}"
        )
    return sorted(matches, key=natural_order)


def _parquet_parts(folder: Path) -> list[str]:
    """List a data set's files. Writers hide what is unfinished under names with _ or a dot."""
    files = [str(path) for path in folder.glob("[!._]*.parquet") if path.is_file()]
    return files + [part for inner in folder.glob("[!._]*=*/") for part in _parquet_parts(inner)]


def natural_order(name: str) -> list[tuple[int, str]]:
    parts = _DIGITS.split(name)
    return [(int(part) if index % 2 else 0, part) for index, part in enumerate(parts)]


def fingerprint(path: str, earlier: int = 0) -> int:
    """Add a file's size and both its ends to a checksum. The name is left out: files get moved."""
    if not os.path.isfile(path):
        return earlier
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(_FINGERPRINT_BYTES)
        file.seek(max(size - _FINGERPRINT_BYTES, 0))
        return zlib.crc32(b"%d %b%b" % (size, start, file.read(_FINGERPRINT_BYTES)), earlier)
