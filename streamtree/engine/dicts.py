"""Reading a record straight from its dict.

In Python, looking up, checking and packing ten values takes about as long as learning them. This
reads only plain dicts of known names and built-in types. `Vocabulary` turns any other record into
such a dict, or refuses it.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import hash_number, hash_text
from streamtree.engine.jit.objects import as_real, as_whole, dict_item, next_item, type_of
from streamtree.engine.tree.layout import NONE, UNSEEN, Model, PythonObjects
from streamtree.engine.tree.records import finish_row, put_value, start_row, stranger_key

_ODD_NAME = -2


@kernel
def hash_of(python: PythonObjects, value: int) -> int:
    """Return the hash of a string or a number. Equal numbers have one hash. Anything else has 0."""
    kind = type_of(value)
    if kind == python.str_type:
        return hash_text(value)
    if kind in (python.int_type, python.bool_type):
        whole, overflowed = as_whole(value)
        return 0 if overflowed else hash_number(float(whole))
    return (
        hash_number(as_real(value)) if kind in (python.float_type, python.numpy_float_type) else 0
    )


@kernel
def _read_stranger(model: Model, name: int, value: int) -> bool:
    """Keep a feature that the trees do not know, since the helpers may."""
    python, kind = model.python, type_of(value)
    name_hash, value_hash = hash_of(python, name), hash_of(python, value)
    if not (name_hash and value_hash):
        return False
    nominal = kind in (python.str_type, python.bool_type)
    real = float(UNSEEN - value_hash) if nominal else as_real(value)
    put_value(model.record, 0, NONE, stranger_key(name_hash, nominal), real)
    return True


@inlined
def _feature_number(model: Model, place: int, name: int) -> int:
    """Return a name's feature, NONE if it is new, or `_ODD_NAME`."""
    python, known_place = model.python, place < model.last_order.length
    if known_place and model.store.features[model.last_order[place]].name == name:
        return model.last_order[place]
    if type_of(name) not in (python.str_type, python.int_type, python.tuple_type):
        return _ODD_NAME
    found = dict_item(model.feature_numbers, name)
    number = as_whole(found)[0] if found else NONE
    if known_place and found:
        model.last_order[place] = number
    return number


@inlined
def _read_value(model: Model, name: int, number: int, value: int, predicting: bool) -> bool:
    python, kind = model.python, type_of(value)
    is_float = kind == python.float_type or kind == python.numpy_float_type
    real = as_real(value) if is_float else 0.0
    if value == python.none or real != real:
        return True
    if number < 0:
        is_new = predicting and number == NONE
        return is_new and (not model.helpers.is_on or _read_stranger(model, name, value))
    feature = model.store.features[number]
    if feature.nominal:
        if not (is_float or kind in (python.str_type, python.bool_type, python.int_type)):
            return False
        code = dict_item(feature.codes, value)
        real = as_whole(code)[0] if code else UNSEEN - hash_of(python, value)
        is_read = code != 0 or predicting
    else:
        whole, overflowed = as_whole(value) if kind == python.int_type else (0, 1)
        real, is_read = real if is_float else whole, is_float or not overflowed
    put_value(model.record, 0, feature.column, number, real)
    return is_read


@kernel
def read_dict(model: Model, record: int, predicting: bool) -> bool:
    """Fill `model.record`, or return False. A prediction takes new names and values by hash."""
    if type_of(record) != model.python.dict_type:
        return False
    start_row(model.record, 0)
    position, name, value = next_item(record, 0)
    place = 0
    while name:
        if not _read_value(model, name, _feature_number(model, place, name), value, predicting):
            return False
        position, name, value = next_item(record, position)
        place += 1
    finish_row(model.record, 0)
    return True
