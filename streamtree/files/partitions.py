"""Fields that a partitioned data set keeps in its folders' names, as in `year=2024/month=3`."""

import re
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from streamtree.base.records import Batch
from streamtree.formats.decoded import context_of

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_KEY = re.compile(r"[\w%. -]+")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")

type Partition = dict[str, str | int | float | bool | None]


def partition_of(name: str) -> Partition:
    # A file's name may hold bytes that are not UTF-8.
    folders = PurePath(name.encode(errors="replace").decode()).parent.parts
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(key): _value(unquote(text))
        for key, sign, text in pairs
        if sign and _KEY.fullmatch(key)
    }


def with_partition(batch: Batch, partition: Partition) -> Batch:
    """Give each record the partition's fields, but for those that the file has itself."""
    records = batch.records
    if not partition or not len(records):
        return batch
    columns = records.fields.to_dict()
    for key, value in partition.items():
        cell = pl.Series([value], dtype=pl.String if value is None else None)
        if not context_of(records).typed:
            cell = cell.cast(pl.String)
        columns.setdefault(key, cell.new_from_index(0, len(records)))
    return replace(batch, records=replace(records, fields=pl.DataFrame(columns)))


def _value(text: str) -> str | int | float | bool | None:
    """As for the programs that write these folders, `month=03` is the number 3."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return {_NO_VALUE: None, "": None, "true": True, "false": False}.get(text, text)
