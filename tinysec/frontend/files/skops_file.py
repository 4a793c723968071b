"""skops files: a JSON tree of objects, and their arrays, in a zip archive.

skops itself builds them with the installed scikit-learn, which fails on other releases' trees.
"""

import io
import json
from collections.abc import Callable
from functools import cache
from typing import Any
from zipfile import ZipFile

import numpy as np
lazy from scipy import sparse

from tinysec.frontend.files.stored import StandIn, Stored, stand_in

SCHEMA = "schema.json"
_SEQUENCES = {"ListNode": list, "TupleNode": tuple, "SetNode": list}


class SkopsFile:
    def __init__(self, archive: ZipFile, stored: Stored) -> None:
        self._read, self._stored = cache(archive.read), stored
        self._built: dict[Any, Any] = {}

    def load(self) -> Any:
        return self._build(json.loads(self._read(SCHEMA)))

    def _build(self, node: dict[str, Any]) -> Any:
        self._stored.spend(1)
        content: Any = node.get("content")
        path = f"{node['__module__']}.{node['__class__']}"
        match loader := node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "ListNode" | "TupleNode" | "SetNode":
                return _SEQUENCES[loader](map(self._build, content))
            case "DictNode":
                kinds = [kind["__class__"] for kind in node["key_types"]["content"]]
                keys = map(_key, content, kinds, strict=True)
                return dict(zip(keys, map(self._build, content.values()), strict=True))
            case "DefaultDictNode" | "_DictWithDeprecatedKeysNode":
                return self._build(content["main"])
            case "SliceNode":
                return slice(content["start"], content["stop"], content["step"])
            case "NdArrayNode" if node["type"] == "json":
                items = np.fromiter(map(self._build, content), object)
                return items if len(self._build(node["shape"])) == 1 else np.array([*items], object)
            case "NdArrayNode":
                return self._member(node["file"], np.load)[()]
            case "SparseMatrixNode":
                return self._member(node["file"], self._sparse)
            case "DTypeNode":
                return self._build(content).dtype
            case "FunctionNode" if content:  # before skops 0.6
                return self._stored.resolve(f"{content['module_path']}.{content['function']}")
            case "FunctionNode" | "TypeNode":
                return self._stored.resolve(path)
            case "ConstructorFromReduceNode" if path == "builtins.range":
                return range(*self._build(content))
            case "PartialNode":
                self._build(content["func"])  # its name may have to be refused
            case "ObjectNode" if node.get("__id__") in self._built:  # stored in two places
                return self._built[node["__id__"]]
            case "ObjectNode" | "TreeNode" if not path.startswith("builtins."):
                cls = self._stored.resolve(path)
                made = self._built[node.get("__id__", id(node))] = cls.__new__(cls)
                self._stored.fill(made, content and self._build(content))
                return made
        cls = self._stored.resolve(path)
        return (cls if issubclass(cls, StandIn) else stand_in(path))()

    def _member(self, name: str, load: Callable[[io.BytesIO], Any]) -> Any:
        data = self._read(name)
        self._stored.weigh(data)
        return load(io.BytesIO(data))

    def _sparse(self, stream: io.BytesIO) -> Any:
        unpacked = sum(member.file_size for member in ZipFile(stream).infolist())
        self._stored.spend_on_array((unpacked,), 1)
        stream.seek(0)
        matrix = sparse.load_npz(stream)
        self._stored.objects.append(matrix)
        return matrix


def _key(text: str, kind: str) -> Any:
    """JSON has made text of every key."""
    return json.loads(text) if kind.startswith(("int", "uint", "float", "bool", "None")) else text
