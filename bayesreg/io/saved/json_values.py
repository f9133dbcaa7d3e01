"""Plain data as JSON, with its arrays set aside. Only the schema's records are ever built."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.io.saved.schema import RECORDS


@dataclass(frozen=True)
class ArrayStore:
    """The arrays of one file, by "group/name". Those under a key in `groups` get that group."""

    named: dict[str, Array] = field(default_factory=dict)
    groups: Mapping[str, str] = field(default_factory=dict)

    def pack(self, value: Any, place: str | None = None) -> Any:
        """JSON for a value. The arrays of a mapping go into the group `place`, if one is given."""
        match value:
            case np.generic():
                return self.pack(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case tuple() | list():
                return [self.pack(item) for item in value]
            case Mapping():
                return {
                    "dict": {k: self.pack(v, place and f"{place}/{k}") for k, v in value.items()}
                }
            case np.ndarray():
                return self._pack_array(value, place or f"bayesreg/array{len(self.named)}")
            case pd.Index() | pd.Series():
                return self._pack_column(value)
            case pd.DataFrame():
                columns = [column for _, column in value.items()]
                return {
                    "table": self.pack([value.index, value.index.names, value.columns, columns])
                }
            case _ if scipy.sparse.issparse(value):
                return {"csr": self.pack([value.data, value.indices, value.indptr, value.shape])}
        for name, (kind, keys) in RECORDS.items():
            if isinstance(value, kind):
                unset = {each.name for each in fields(kind) if _is_default(value, each)}
                own = {key: getattr(value, key) for key in keys if key not in unset}
                packed = {key: self.pack(item, self.groups.get(key)) for key, item in own.items()}
                return {"record": name, "keys": packed}
        raise InputError(f"a file cannot hold a {type(value).__name__}. Pickle this fit instead.")

    def _pack_array(self, values: Array, name: str) -> Any:
        if values.dtype.kind not in "biufMm":
            return {"objects": self.pack([_label(item) for item in values.tolist()])}
        if not values.size:
            return {"empty": values.shape, "dtype": values.dtype.str}
        self.named[name] = values
        # The order in memory decides the order of sums, and so the last digit of a prediction.
        return {"array": name, "dtype": values.dtype.str, "order": "CF"[np.isfortran(values)]}

    def _pack_column(self, column: Any) -> Any:
        if not isinstance(column.dtype, pd.CategoricalDtype):
            return self.pack(np.asarray(column))
        labels = column.array
        return {"factor": self.pack([labels.codes, labels.categories, labels.ordered])}

    def unpack(self, packed: Any) -> Any:
        """The inverse of `pack`. Lists come back as tuples, and single columns as arrays."""
        match packed:
            case list():
                return tuple(map(self.unpack, packed))
            case {"float": text}:
                return float(text)
            case {"dict": items}:
                return {key: self.unpack(value) for key, value in items.items()}
            case {"array": name, "dtype": dtype, "order": order}:
                return np.asarray(self.named[name].view(dtype), order=order)
            case {"empty": shape, "dtype": dtype} if 0 in shape:
                return np.empty(shape, dtype)
            case {"objects": items}:
                return np.fromiter(self.unpack(items), object, len(items))
            case {"factor": parts}:
                codes, levels, ordered = self.unpack(parts)
                return pd.Categorical.from_codes(codes, as_index(levels), ordered)
            case {"table": parts}:
                index, index_names, names, columns = self.unpack(parts)
                table = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(index)))
                table.index, table.columns = as_index(index).set_names(index_names), as_index(names)
                return table.infer_objects()
            case {"csr": parts}:
                *arrays, shape = self.unpack(parts)
                matrix = scipy.sparse.csr_array(tuple(arrays), shape)
                matrix.check_format()
                return matrix
            case {"record": _}:
                return self.record(packed)
            case dict():
                raise ValueError(f"unknown entry {list(packed)}")
        return packed

    def record(self, packed: Any, **given: Any) -> Any:
        """Build a record of the schema, from its keys and those `given`."""
        name, stored = packed["record"], packed["keys"]
        if news := [name] if name not in RECORDS else sorted(stored.keys() - RECORDS[name].keys):
            raise InputError(f"it uses {news[0]!r}, which a newer bayesreg has added. Upgrade it.")
        kind, types = RECORDS[name]
        own = {key: self.unpack(value) for key, value in stored.items()}
        if wrong := [key for key, value in own.items() if not isinstance(value, types[key])]:
            raise ValueError(f"{wrong[0]} has the wrong type")
        return kind(**own, **given)


def _is_default(record: Any, field: Field[Any]) -> bool:
    value = getattr(record, field.name)
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return type(value) is type(default) and value == default


def as_index(values: Any) -> pd.Index:
    return pd.Index(values.tolist() if values.dtype == object else values)


def _label(item: Any) -> Any:
    """A row's label may be any object. One that JSON lacks is kept as text."""
    if isinstance(item, tuple):
        return tuple(map(_label, item))
    if isinstance(item, bool | int | float | str | np.number | np.bool_):
        return item
    return None if item is None or item is pd.NA else str(item)
