"""Turning decoded records into features, labels and ids."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from streamtree.base.records import Decoded, Prepared
from streamtree.errors import FormatError
from streamtree.fields.conventions import Conventions, conventions_of, stored_conventions
from streamtree.fields.description import Description
from streamtree.fields.envelopes import PREFIXES, Unwrapper
from streamtree.fields.features import Features
from streamtree.fields.kinds import NOMINAL
from streamtree.fields.labels import Classes, read_amounts, read_ids
from streamtree.fields.roles import Roles, any_case, check_name
from streamtree.formats.cells import as_text, coalesced, shown
from streamtree.formats.decoded import (
    Context,
    column_in,
    context_of,
    field_names,
    records_of,
    split_frame,
    with_reasons,
)

_STATE_FORMAT = "streamtree.fields/2"
# What a job that was begun under the first format goes on with.
_FIRST_FORMAT = "streamtree.fields/1"
_FIRST_DEFAULTS = {"time": None, "text": (), "features": (), "unwrap": None, "conventions": None}
_FIRST_RULES = {"folds_case": False, "envelopes": False}
_ROLES = ("id", "time", "ignore", "nominal", "text", "features", "unwrap", "regression")


class Fields:
    """Turns decoded records into what a model takes, and remembers how it read each field."""

    def __init__(
        self,
        target: str,
        *,
        id: str | None = None,
        time: str | None = None,
        ignore: Iterable[str] = (),
        nominal: Iterable[str] = (),
        text: Iterable[str] | None = None,
        features: Iterable[str] | None = None,
        unwrap: str | None = None,
        regression: bool = False,
    ) -> None:
        lists = (tuple(names or ()) for names in (ignore, nominal, text, features))
        self.roles = Roles(target, id, time, *lists)
        self.target, self.id, self.regression = target, id, regression
        self.conventions: Conventions | None = None  # of the latest records
        self.unwrapper = Unwrapper(
            unwrap, target, {*filter(None, (id, time)), *self.roles.features}
        )
        self._description = Description()
        self.features = Features(self.roles, self._description)
        self._classes = Classes(target, self._description, declared=target in self.roles.nominal)
        self._found: dict[str, str] = {}  # how the records spell the target's name and the id's
        self._studied: list[Context] = []  # the latest inputs: one of records, one of labels

    def is_feature(self, name: Any) -> bool:
        """Whether these roles keep a feature that a model knows by this name."""
        return self.features.is_kept(name) if isinstance(name, str) else True

    def check(self, field_names: list[str] | None) -> None:
        """Raise SettingsError if a field that was named is not among the input's."""
        if field_names is not None:
            self.roles.check(self._with_inner_names(field_names))

    def unwrapped(self, decoded: Decoded) -> Decoded:
        return self.unwrapper.unwrap(decoded, strict=False)

    def prepare(self, decoded: Decoded) -> Prepared:
        context = context_of(decoded)
        if len(decoded):
            self.conventions = conventions_of(context)
        self._study(context, with_features=True)
        decoded = self._opened(decoded)
        self._find_names(decoded)
        prepared = self._labelled(decoded, lambda name, _: [self._found.get(name, name)])
        features = self.features.read(decoded.fields, prepared.errors, context_of(decoded))
        return replace(prepared, features=features)

    def prepare_labels(self, decoded: Decoded) -> Prepared:
        """Read only the id and the label, of records that bring labels for earlier ones."""
        self._study(context_of(decoded), with_features=False)
        return self._labelled(self.unwrapped(decoded), any_case)

    def first_impressions(self, decoded: Decoded) -> list[Hashable]:
        """Return for each record all that new fields would learn from it, were it their first."""
        decoded, context = self.unwrapper.unwrap(decoded), context_of(decoded)
        records = records_of(decoded.fields) or [{}] * len(decoded)

        def impression(name: str, value: Any) -> Hashable:
            if any_case(self.target, [name]):
                return None if self.regression else repr(value)
            kind = self.features.first_kind(name, value, context)
            return kind, value if self.features.folds_case and type(value) is str else None

        return [
            (error is None, *((name, impression(name, x)) for name, x in sorted(record.items())))
            for record, error in zip(records, decoded.errors, strict=True)
        ]

    def describe(self) -> list[str]:
        """Return lines on the fields and values first met since the last call."""
        return self._description.lines()

    def state(self) -> dict[str, Any]:
        return {
            "format": _STATE_FORMAT,
            **self.roles.state(),
            "unwrap": self.unwrapper.path,
            "regression": self.regression,
            "envelopes": self.unwrapper.recognises,
            "folds_case": self.features.folds_case,
            "found": dict(self._found),
            "conventions": self.conventions and self.conventions.state(),
            "fields": self.features.state(),
            "labels": self._classes.state(),
        }

    @classmethod
    def from_state(cls, state: Any) -> Fields:
        if not isinstance(state, dict) or state.get("format") not in (_STATE_FORMAT, _FIRST_FORMAT):
            raise FormatError("the stored fields are not in a format that this release reads")
        try:
            if state["format"] == _FIRST_FORMAT:
                found = {name: name for name in (state["target"], state["id"]) if name}
                state = _FIRST_DEFAULTS | _FIRST_RULES | {"found": found} | state
            fields = cls(state["target"], **{key: state[key] for key in _ROLES})
            fields._restore(state)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f"the stored fields are damaged ({error!r})") from None
        return fields

    def _restore(self, state: dict[str, Any]) -> None:
        self.unwrapper = replace(self.unwrapper, recognises=state["envelopes"])
        self.conventions = state["conventions"] and stored_conventions(state["conventions"])
        self._found = dict(state["found"])
        self.features.aliases.update(x for name, x in self._found.items() if x != name)
        self.features.folds_case = state["folds_case"]
        self.features.restore(state["fields"])
        self._classes.restore(state["labels"])

    def _with_inner_names(self, names: list[str]) -> list[str]:
        path = self.unwrapper.path
        is_wrapped = self.unwrapper.recognises and {"op", "payload.op", "schema.type"} & {*names}
        prefixes = [f"{path}."] if path else PREFIXES if is_wrapped else []
        inner = [
            n.removeprefix(prefix) for prefix in prefixes for n in names if n.startswith(prefix)
        ]
        return list(dict.fromkeys([*inner, *names]))

    def _opened(self, decoded: Decoded) -> Decoded:
        inner = self.unwrapper.unwrap(decoded)
        if inner.fields is not decoded.fields:
            line = "the records are in envelopes; only the fields inside are read"
            self._description.remark("envelopes", line)
        return inner

    def _study(self, context: Context, *, with_features: bool) -> None:
        """Look at a file's first records, so that a wrong setting fails before any is learned."""
        sample = context.sample
        if sample is None or context in self._studied:
            return
        self._studied = [*self._studied[-1:], context]
        names = field_names(sample)
        if with_features:
            for name in context.options.numeric or ():
                if not context.typed and len(sample):
                    check_name("numeric", name, names)
            self._found |= {name: name for name in self._unfound() if name in names}
        targets = [self.target] if self.target in names else any_case(self.target, names)
        if targets and not self.regression and context.kinds.get(targets[0]) != NOMINAL:
            labels = column_in(*split_frame(sample), targets[0], sample.height)
            self._classes.study(labels, context)

    def _unfound(self) -> list[str]:
        return [name for name in (self.target, self.id) if name and name not in self._found]

    def _find_names(self, decoded: Decoded) -> None:
        """Let `label` stand for `LABEL`, if that is what the first record with either has."""
        if not (unfound := self._unfound()):
            return
        names = [name for name in field_names(decoded.fields) if name not in self.features.fields]
        is_good = decoded.errors.is_null()
        for name in unfound:
            firsts = []
            for spelling in any_case(name, names):
                cells = column_in(*split_frame(decoded.fields), spelling, len(decoded))
                rows = (as_text(cells).is_not_null() & is_good).arg_true()
                firsts += [(row, spelling != name, spelling) for row in rows.head(1)]
            if firsts:
                self._found[name] = spelling = min(firsts)[2]
                if spelling != name:
                    self.features.aliases.add(spelling)
                    line = f"{shown(name)} is taken to mean the field {shown(spelling)}"
                    self._description.remark(name, line)

    def _labelled(self, decoded: Decoded, spellings: Any) -> Prepared:
        """Read the labels and ids. `spellings` gives the other names that one may have."""
        context, names = context_of(decoded), field_names(decoded.fields)
        columns, rare = split_frame(decoded.fields)

        def column(name: str) -> pl.Series:
            others = sorted({*spellings(name, names)} - {name})
            return coalesced([column_in(columns, rare, x, len(decoded)) for x in (name, *others)])

        target, errors = column(self.target), decoded.errors
        if context.typed:
            # Such a record would pass for unlabelled.
            reason = f"the target {shown(self.target)} is an object or a list"
            for name in filter(lambda name: name.startswith(self.target + "."), names):
                inner = as_text(column_in(columns, rare, name, len(decoded)))
                rows = (as_text(target).is_null() & inner.is_not_null()).arg_true()
                errors = with_reasons(errors, dict.fromkeys(rows, reason))
        spelled = self._found.get(self.target, self.target)
        if self.regression:
            labels, reasons = read_amounts(self.target, target, conventions_of(context, spelled))
            errors = with_reasons(errors, reasons)
        else:
            is_declared = context.kinds.get(spelled) == NOMINAL
            labels = self._classes.read(target, errors, context, is_declared=is_declared)
        ids = None if self.id is None else read_ids(column(self.id))
        return Prepared(pl.DataFrame(), labels, ids, errors)
