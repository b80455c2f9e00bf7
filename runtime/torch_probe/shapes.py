"""The problems to time. Masks come ready-made from ringcast, so none is defined twice."""

import json
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1


class InputError(Exception):
    """Something that the user can fix."""


class UnsupportedError(Exception):
    """A kernel cannot run this shape."""


@dataclass(frozen=True)
class BlockMap:
    query_edges: list[int]
    key_edges: list[int]
    kept: list[list[int]]  # The key blocks of each query block.


@dataclass(frozen=True)
class Shape:
    gpu: str
    keys: dict[str, str]  # Scenario keys.
    documents: list[int]
    # First and end query, first and end key, and the least and most of key - query.
    slices: list[list[int]]
    blocks: list[BlockMap]  # One for each KV head of a block-sparse mask.

    def __getitem__(self, key: str) -> int:
        return int(self.keys[key])

    @property
    def mask(self) -> str:
        return self.keys["mask"]


def read_shapes(path: Path) -> list[Shape]:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{path}: has format {document['format']}; this probe reads {FORMAT}")
        return [
            Shape(**{**shape, "blocks": [BlockMap(**blocks) for blocks in shape["blocks"]]})
            for shape in document["shapes"]
        ]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is not the output of `ringcast-run shapes` ({error})") from error
