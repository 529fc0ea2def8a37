"""Structs and growable arrays that Python and the kernels share in place.

A kernel takes the whole model as one address. Passing numpy arrays instead costs more per call
than learning a record does, and a kernel could not grow them in the middle of a restructuring.
`lowering` teaches numba these two types.
"""

import ctypes
import functools
import typing
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")

flag = Annotated[bool, ctypes.c_bool]
u8 = Annotated[int, ctypes.c_uint8]
u16 = Annotated[int, ctypes.c_uint16]
i32 = Annotated[int, ctypes.c_int32]
i64 = Annotated[int, ctypes.c_int64]
f32 = Annotated[float, ctypes.c_float]
f64 = Annotated[float, ctypes.c_double]
# A field that points at a struct owned by someone else. A plain struct field is embedded.
Ref = Annotated[T, ctypes.c_void_p]

_reallocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class Span[T](ctypes.Structure):
    """An array of `length` items, in rows of `width`.

    Kernels index it as `span[i]` or `span[row, column]`. Python reads it through `view`.
    """

    _fields_ = (("address", ctypes.c_void_p), ("length", ctypes.c_int64), ("width", ctypes.c_int64))
    dtype: ClassVar[np.dtype[Any]]
    address: Any
    length: int
    width: int

    if TYPE_CHECKING:

        def __getitem__(self, index: int | tuple[int, int]) -> T: ...
        def __setitem__(self, index: int | tuple[int, int], item: T) -> None: ...

    def view(self) -> NDArray[Any]:
        """Return the items as a flat array, valid until the span is next resized."""
        if not self.length:
            return np.empty(0, self.dtype)
        # One oversized ctypes type serves every length; ctypes would cache a type for each.
        memory = _AnyMemory.from_address(self.address)
        return np.frombuffer(memoryview(memory), self.dtype, self.length)

    def table(self) -> NDArray[Any]:
        return self.view().reshape(-1, max(self.width, 1))

    def resize(self, length: int) -> None:
        """Keep the first items. New ones are not initialised."""
        size, self.length = length * self.dtype.itemsize, min(length, self.length)
        # No bytecode runs between moving the items and noting where, so Ctrl-C cannot fall there.
        moved = filter(None, map(_reallocate, [self.address], [size], strict=True))
        if not list(map(setattr, [self], ["address"], moved, strict=False)):
            raise MemoryError(f"no room for {size:,} bytes")
        self.length = length

    def reserve(self, length: int) -> None:
        if self.length < length:
            self.resize(length)

    def assign(self, items: NDArray[Any]) -> None:
        """Hold a copy of `items`."""
        self.resize(items.size)
        self.width = items.shape[-1]
        self.view()[:] = items.reshape(-1)

    def borrow(self, items: NDArray[Any]) -> None:
        """Point at `items`, which the caller keeps alive. Such a span is never resized or freed."""
        if items.dtype != self.dtype or not items.flags.c_contiguous:
            raise TypeError(f"a span borrows contiguous {self.dtype}, not {items.dtype}")
        self.address, self.length, self.width = items.ctypes.data, items.size, items.shape[-1]

    def free(self) -> None:
        address, self.length, self.address = self.address, 0, None
        _free(address)


_AnyMemory = ctypes.c_char * 2**46


class Struct(ctypes.Structure):
    """Base of the classes that `struct` lays out."""

    hints: ClassVar[dict[str, Any]]
    borrowed: ClassVar[tuple[str, ...]] = ()  # fields that point at someone else's memory
    owned: ClassVar[dict[int, type[Span[Any]]]]  # all other spans by offset, embedded ones too

    def point(self, field: str, target: Struct) -> None:
        """Set a `Ref` field. The caller keeps `target` alive."""
        setattr(self, field, ctypes.addressof(target))

    def free_spans(self) -> None:
        for offset, kind in self.owned.items():
            if (span := kind.from_buffer(self, offset)).address:
                span.free()

    def owned_bytes(self) -> int:
        places, item_sizes = self._lengths()
        return int(np.frombuffer(bytes(self), np.int64)[places] @ item_sizes)

    @classmethod
    @functools.cache
    def _lengths(cls) -> NDArray[Any]:
        """Return which of the struct's words are lengths of its spans, and of what items."""
        return np.array([(at // 8 + 1, kind.dtype.itemsize) for at, kind in cls.owned.items()]).T


def struct[S: Struct](cls: type[S]) -> type[S]:
    """Lay out a class's annotated fields as a C struct."""
    hints = typing.get_type_hints(cls, include_extras=True)
    cls.hints = {name: hints[name] for name in cls.__annotations__}
    cls._fields_ = [(name, storage_of(hint)) for name, hint in cls.hints.items()]
    cls.owned = {}
    for name in [name for name in cls.hints if name not in cls.borrowed]:
        hint = cls.hints[name]
        offset = getattr(cls, name).offset
        if is_span(hint):
            cls.owned[offset] = storage_of(hint)
        elif isinstance(hint, type):
            cls.owned |= {offset + inner: kind for inner, kind in hint.owned.items()}  # type: ignore[attr-defined]
    return cls


def is_span(hint: Any) -> bool:
    return typing.get_origin(hint) is Span


@functools.cache
def storage_of(hint: Any) -> Any:
    """Return the ctypes type that holds a field or item."""
    if is_span(hint):
        item = storage_of(typing.get_args(hint)[0])
        return type("Span", (Span,), {"dtype": np.dtype(item)})
    return hint.__metadata__[0] if typing.get_origin(hint) is Annotated else hint
