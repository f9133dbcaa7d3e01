"""Plain data as JSON, with its arrays set aside. Only the classes listed here are ever built."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.evaluate.folds import Folds, Plan
from bayesreg.priors import PRIORS, HalfCauchy, HalfNormal
from bayesreg.problem import Settings


@dataclass(frozen=True)
class LostFolds:
    """Takes the place of fold or group labels that a file does not hold, and refuses to be read."""

    def __getitem__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "this fit's folds keep rows together, and their labels are not in its file. Pass them "
            "again with br.load(path, data, folds=...)."
        )

    __array__ = __getitem__


_KINDS: list[type] = [*PRIORS.values(), HalfCauchy, HalfNormal, Settings, Block]
_KINDS += [Plan, Folds, LostFolds]
RECORDS = {kind.__name__: kind for kind in _KINDS}


@dataclass(frozen=True)
class Arrays:
    """The arrays of one file, by "group/name"."""

    named: dict[str, Array] = field(default_factory=dict)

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
            case _ if is_dataclass(value) and RECORDS.get(type(value).__name__) is type(value):
                own = {each.name: self.pack(getattr(value, each.name)) for each in fields(value)}
                return {"record": type(value).__name__, "fields": own}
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
            case {"record": name, "fields": own}:
                return RECORDS[name](**{key: self.unpack(value) for key, value in own.items()})
            case dict():
                raise ValueError(f"unknown entry {list(packed)}")
        return packed


def as_index(values: Any) -> pd.Index:
    return pd.Index(values.tolist() if values.dtype == object else values)


def _label(item: Any) -> Any:
    """A row's label may be any object. One that JSON lacks is kept as text."""
    if isinstance(item, tuple):
        return tuple(map(_label, item))
    if isinstance(item, bool | int | float | str | np.number | np.bool_):
        return item
    return None if item is None or item is pd.NA else str(item)
