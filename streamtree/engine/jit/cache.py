"""Keeping the compiled engine between runs. Whatever goes wrong here only costs a compilation.

numba's own cache refuses to start without a folder to write to, will not read from a read-only one,
trusts damaged files, and notices edits to one source file only.
"""

import contextlib
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from streamtree.base.atomic import write_atomically
from streamtree.base.blocks import read_bytes, write_bytes
from streamtree.engine.jit.lowering import CHECKS_BOUNDS
from streamtree.errors import FormatError

_ENGINE = Path(__file__).parents[1]


def _folders() -> list[Path]:
    chosen, home = os.environ.get("NUMBA_CACHE_DIR"), os.environ.get("XDG_CACHE_HOME")
    users = Path(os.path.expanduser(home or "~/.cache"), "streamtree")
    if chosen:
        return [Path(chosen)]
    return [_ENGINE / "__pycache__", *([users] if users.is_absolute() else [])]


def _file_name(context: Any) -> str:
    made_for = (
        sys.version_info[:2],
        numba.__version__,
        context.codegen().magic_tuple(),
        CHECKS_BOUNDS,
    )
    digest = hashlib.sha256(repr(made_for).encode())
    for path in sorted(_ENGINE.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"streamtree-engine-{digest.hexdigest()[:24]}.bin"


class EngineCache(caching.NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = _file_name(target_context)
        self._paths = [folder / name for folder in _folders()]
        for path in self._paths:
            with contextlib.suppress(OSError, FormatError), path.open("rb") as file:
                # This is machine code, so its folder is trusted as the package's own is.
                parts = pickle.loads(read_bytes(file))
                return compiler.CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        content = serialize.dumps(cres._reduce())
        for path in self._paths:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with write_atomically(path) as file:
                    write_bytes(file, content)
                return
