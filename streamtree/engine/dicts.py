"""Reading a record straight from its dict.

In Python, looking up, checking and packing ten values takes about as long as learning them. This
reads only plain dicts of known names and built-in types. `Vocabulary` turns any other record into
such a dict, or refuses it.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.objects import as_real, as_whole, dict_item, next_item, type_of
from streamtree.engine.tree.layout import NONE, UNSEEN, Model
from streamtree.engine.tree.records import finish_row, put_value, start_row

_ODD_NAME = -2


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
def _read_value(model: Model, number: int, value: int, predicting: bool) -> bool:
    python, kind = model.python, type_of(value)
    is_float = kind == python.float_type or kind == python.numpy_float_type
    real = as_real(value) if is_float else 0.0
    if value == python.none or real != real:
        return True
    if number < 0:
        return predicting and number == NONE
    feature = model.store.features[number]
    if feature.nominal:
        if not (is_float or kind in (python.str_type, python.bool_type, python.int_type)):
            return False
        code = dict_item(feature.codes, value)
        real, is_read = as_whole(code)[0] if code else UNSEEN, code != 0 or predicting
    else:
        whole, overflowed = as_whole(value) if kind == python.int_type else (0, 1)
        real, is_read = real if is_float else whole, is_float or not overflowed
    put_value(model.record, 0, feature.column, number, real)
    return is_read


@kernel
def read_dict(model: Model, record: int, predicting: bool) -> bool:
    """Fill `model.record`, or return False. A prediction passes over new names and values."""
    if type_of(record) != model.python.dict_type:
        return False
    start_row(model.record, 0)
    position, name, value = next_item(record, 0)
    place = 0
    while name:
        if not _read_value(model, _feature_number(model, place, name), value, predicting):
            return False
        position, name, value = next_item(record, position)
        place += 1
    finish_row(model.record, 0)
    return True
