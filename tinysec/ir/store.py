"""IR records as data: an .npz of arrays and one JSON tree. No pickle, and always the same bytes."""

import io
import json
import zipfile
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np

from tinysec import ir
from tinysec.ir.graph import Array, Record
from tinysec.support.errors import TinysecError
lazy from tinysec.ir.migrations import FROM_VERSION_1

VERSION = 2
_TREE = "tree.json"


def dump(value: Any) -> bytes:
    arrays: list[Array] = []

    def encode(item: Any) -> Any:
        if isinstance(item, Record):
            return {
                "record": type(item).__name__,
                "fields": {k: encode(v) for k, v in item.items()},
            }
        if isinstance(item, np.ndarray):
            arrays.append(item)
            return {"array": len(arrays) - 1}
        if isinstance(item, tuple):
            return [encode(part) for part in item]
        return item.item() if isinstance(item, np.generic) else item

    tree = json.dumps({"version": VERSION, "value": encode(value)}, indent=1)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_TREE), tree)
        for i, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{i}.npy"), "w") as member:
                np.save(member, array.copy(order="C"), allow_pickle=False)
    return buffer.getvalue()


def load(data: bytes) -> Any:
    for module in iter_modules(ir.__path__):  # importing a record registers it
        import_module(f"{ir.__name__}.{module.name}")

    def decode(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(decode, item))
        if not isinstance(item, dict):
            return item
        if "array" in item:
            return archive[str(item["array"])]
        name, fields = item["record"], {k: decode(v) for k, v in item["fields"].items()}
        if tree["version"] == 1 and name in FROM_VERSION_1:
            return FROM_VERSION_1[name](fields)
        return Record.registry[name](**fields)

    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        tree = json.loads(archive[_TREE])
        if tree["version"] not in (1, VERSION):
            raise TinysecError(
                f"This model is stored in format {tree['version']}, and this tinysec reads "
                f"format {VERSION}. Upgrade tinysec."
            )
        return decode(tree["value"])
