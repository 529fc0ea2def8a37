"""From a registry's Protobuf schema to its descriptor.

A registry holds a .proto file's text, or its descriptor in base64, as the producer gave it. Not all
of them can turn the one into the other, so protoc does.
"""

import base64
import binascii
import functools
import importlib
import pkgutil
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import google.protobuf
import google.type
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from streamtree.base.escape import printable
from streamtree.errors import RecordError, Unavailable
from streamtree.formats.cells import shown
from streamtree.formats.registry.client import Schema

type _Files = dict[str, FileDescriptorProto]

_TOP = "streamtree-message.proto"
_META = "confluent/meta.proto"
_START = 'syntax = "proto3"; package confluent'
_DECIMAL = (
    _START + ".type; message Decimal {bytes value = 1; uint32 precision = 2; int32 scale = 3;}"
)
_OPTIONS = {"File": "file", "Message": "message", "Field": "field", "Enum": "enum"}
# Confluent's serializers take these for granted, as they do Google's, and register none of them.
_CONFLUENT_FILES = {
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/types/decimal.proto": _DECIMAL,
    _META: _START
    + '; import "google/protobuf/descriptor.proto";'
    + "message Meta {string doc = 1; map<string, string> params = 2; repeated string tags = 3;}"
    + "".join(
        f"extend google.protobuf.{owner}Options {{Meta {name}_meta = 1088;}}"
        for owner, name in (_OPTIONS | {"EnumValue": "enum_value"}).items()
    ),
}
# Confluent's registry spells out the entries of a map, which protoc does not allow.
_MAP_ENTRY = re.compile(r"option\s+map_entry\s*=\s*true\s*;")


def descriptor_of(schema: Schema) -> FileDescriptor:
    files: _Files = {}
    for name, text in (schema.imports | {_TOP: schema.text}).items():
        files[name] = _parsed(name, text, files)
    pool = DescriptorPool()
    try:
        for file in _with_imports([_TOP], files, {}).values():
            pool.Add(file)
    except TypeError as error:
        raise RecordError(f"it is not valid Protobuf ({printable(str(error))})") from None
    return pool.FindFileByName(_TOP)


def _parsed(name: str, text: str, files: _Files) -> FileDescriptorProto:
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except binascii.Error, ValueError, DecodeError:
        if "(confluent." in text and _META not in text:
            text += f'\nimport "{_META}";'
        imports = re.findall(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)""", text)
        known = [each for each in imports if each in files or _built_in(each)]
        file = _compiled(_MAP_ENTRY.sub("", text), _with_imports(known, files, {}))
    file.name = name
    return file


def _with_imports(names: list[str], files: _Files, found: _Files) -> _Files:
    """Add these files to `found`, each after those that it imports."""
    for name in names:
        if name not in found:
            if (file := files.get(name) or _built_in(name)) is None:
                raise RecordError(f"it imports {shown(name)}, and has no reference to it")
            _with_imports(list(file.dependency), files, found)
            found[name] = file
    return found


@functools.lru_cache(maxsize=256)
def _built_in(name: str) -> FileDescriptorProto | None:
    if name in _CONFLUENT_FILES:
        return _parsed(name, _CONFLUENT_FILES[name], {})
    for package in (google.protobuf, google.type):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if module.name.replace(".", "/").replace("_pb2", ".proto") == name:
                descriptor = importlib.import_module(module.name).DESCRIPTOR
                return FileDescriptorProto.FromString(descriptor.serialized_pb)
    return None


def _compiled(text: str, imports: _Files) -> FileDescriptorProto:
    """Imports go in as descriptors, so that no name from the registry becomes a path."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _TOP).write_text(text, encoding="utf-8")
        Path(folder, "in").write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
        # In a process of its own, since protoc prints its errors.
        flags = ["-I.", "--descriptor_set_in=in", "--descriptor_set_out=out", _TOP]
        done = subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *flags],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if not done.returncode:
            return FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
    lines = done.stderr.decode(errors="replace").splitlines()
    faults = [line for line in lines if line.startswith(_TOP) and "warning:" not in line]
    if not faults:
        raise Unavailable(
            f"protoc ended with status {done.returncode}: {shown(''.join(lines[-1:]))}"
        )
    raise RecordError(f"it is not valid Protobuf (line {printable(faults[0][len(_TOP) + 1 :])})")
