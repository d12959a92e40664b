"""Calls that the client pickles itself, so that a scheduler has only bytes to pass on."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle


class Sealed:
    """A value that Dask neither searches for futures nor shows in logs."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, handle_type: type) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.handle_type = handle_type
        self.numbers: dict[Any, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        return self.numbers.setdefault(value, len(self.numbers)) if isinstance(value, self.handle_type) else None


def pack(value: Any, handle_type: type) -> tuple[Sealed, list[Any]]:
    """Return ``value`` pickled without the handles inside it, and those handles."""
    packer = _Packer(file := io.BytesIO(), handle_type)
    packer.dump(value)
    return Sealed(file.getvalue()), list(packer.numbers)


class _Unpacker(pickle.Unpickler):
    inputs: Sequence[Any]

    def persistent_load(self, number: int) -> Any:
        return self.inputs[number]


def unpack(parcel: Sealed, inputs: Sequence[Any]) -> Any:
    """Undo `pack`, with ``inputs`` in place of the handles."""
    unpacker = _Unpacker(io.BytesIO(parcel.open()))
    unpacker.inputs = inputs
    return unpacker.load()
