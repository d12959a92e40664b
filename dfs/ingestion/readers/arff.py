"""ARFF, dense and sparse, with openSMILE's departures from it.

SciPy's reader refuses string attributes, and liac-arff refuses openSMILE's class types.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, cycle

import numpy as np
import pyarrow as pa

from dfs.errors import DfsError
from dfs.ingestion import limits
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import DATES, RawTable
from dfs.ingestion.request import Request, matching, tidy
from dfs.ingestion.text_file import Cells, Line, TextFile, split_exactly, split_quickly
from dfs.ingestion.text_table import Layout, read_text_table

# No group is repeated with *+, which the first releases of Python 3.11 match wrongly.
_QUOTED = r"""'(?>(?:[^'\\]++|\\.)*)'|"(?>(?:[^"\\]++|\\.)*)\""""
_VALUE = re.compile(rf"\s*+((?:{_QUOTED})(?=\s*+(?:,|$))|[^,]*+)\s*+(?:,|$)")
_SPARSE_ENTRY = re.compile(rf"\s*+([0-9]{{1,10}})\s++({_QUOTED}|[^,]++)\s*+(?:,|$)|(.+)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%'\"]++|['\"]|(?<=[^\s,'\"}}])%)*")
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_WEIGHT = re.compile(r",\s*\{([-+.\deE ]+)\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_arff(file: TextFile, request: Request) -> RawTable:
    request.refuse_transpose(file.source, "ARFF")
    reader = _Reader(file)
    for column in reader.layout.left_out.keys() & set(matching(request.with_roles, reader.layout.names)):
        del reader.layout.left_out[column]  # Dates, which can order the rows.
        reader.layout.text.add(column)
    table = read_text_table(reader.layout, request)
    table.defaults["y"] = [table.names[-1]]
    if reader.weights:
        weights = np.array([reader.weights.get(number, 1.0) for number, _ in reader.layout.rows()])
        table.vectors["instance weight"], table.defaults["sample_weight"] = Column(weights), ["instance weight"]
        table.notes.append(f"The instance weights in {file.source} are the sample weights")
    return table


def _unquote(text: str) -> str:
    text = text.strip()
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "'\"":
        return text
    return re.sub(r"\\([nrt\\'\"%])", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])


def _values(text: str) -> list[str]:
    """Split at the commas outside quotes, leaving the quotes on."""
    values = _VALUE.findall(text)
    return values if text.endswith(",") else values[:-1]


def _without_comment(text: str) -> str:
    match = _BEFORE_COMMENT.match(text) if "%" in text else None
    return (match[0] if match else text).strip()


class _Reader:
    def __init__(self, file: TextFile) -> None:
        self.file = file
        self.layout = Layout(file, [], self._rows, self._split)
        self.declarations: list[str] = []
        self.weights: dict[int, float] = {}  # By line.
        self.data_line = self._read_header()
        self.width = len(self.layout.names)
        self.layout.sparse = next(self._rows(), (0, ""))[1].startswith("{")

    def _read_header(self) -> int:
        for number, line in self.file.lines():
            text = _without_comment(line)
            if text.lower() == "@data" and self.declarations:
                return number
            if attribute := _ATTRIBUTE.match(text):
                self.declarations.append(text)
                self._declare(tidy(_unquote(attribute[1])), attribute[2], number)
            elif text and not text.lower().startswith("@relation"):
                raise self.file.error(number, f"expected @attribute, or @data after them, but found {text[:40]!r}.")
        raise DfsError(f"{self.file.source} has no @data line. The file may be cut short.")

    def _declare(self, name: str, kind: str, number: int) -> None:
        layout, column = self.layout, len(self.layout.names)
        limits.check_shape(self.file.source, column + 1)
        layout.names.append(name)
        word = (kind.lower().split() or [""])[0]
        if word in ("numeric", "real", "integer"):
            layout.numeric.add(column)
        elif word == "string":
            layout.text.add(column)
        elif word == "date":
            layout.left_out[column] = DATES
        elif (kind.startswith("{") and kind.endswith("}")) or ("," in kind and "{" not in kind):
            levels = [tidy(_unquote(value)) for value in _values(kind.removeprefix("{").removesuffix("}").strip())]
            if levels == ["0", "1"]:
                layout.indicators.add(column)
            else:
                layout.nominal[column] = [level for level in levels if level]
        elif word != "unknown":  # openSMILE's default class type: the values decide.
            raise self.file.error(
                number,
                f"attribute {name!r} has the type {kind[:40]!r}. Make it numeric, string, date or a list in braces.",
            )

    def _rows(self) -> Iterator[Line]:
        expected = cycle(self.declarations)
        for number, line in self.file.lines():
            if number <= self.data_line or not (text := _without_comment(line).lstrip("\ufeff")):
                continue
            if text[0] == "@" and re.match(r"@(relation|attribute|data)(\s|$)", text, re.IGNORECASE):
                if _ATTRIBUTE.match(text) and text != next(expected):
                    raise self.file.error(number, "a second, different header. Give the two parts as separate files.")
                continue
            if text[-1] == "}" and (weight := _WEIGHT.search(text, max(0, len(text) - 64))):
                text, self.weights[number] = text[: weight.start()].rstrip(), float(weight[1])
            yield number, text

    def _split(self, block: list[Line]) -> Cells:
        if self.layout.sparse:
            return self._split_sparse(block)
        texts = split_quickly(block, ",", self.width, "'\"")
        if texts is None or any(text[0] == "{" for _, text in block):
            texts = split_exactly(block, self._fields, self.width, self.file)
        return Cells.dense(texts, block, _unquote)

    def _fields(self, line: Line) -> list[str]:
        text = line[1]
        if text.startswith("{"):
            given = self._entries(line)
            return [given.get(column) or self.layout.nominal.get(column, ["0"])[0] for column in range(self.width)]
        values = _values(text)
        return re.findall(rf"{_QUOTED}|\S+", text) if len(values) == 1 else values  # WEKA also splits at spaces.

    def _entries(self, line: Line) -> dict[int, str]:
        number, text = line
        if not text.startswith("{"):
            return dict(enumerate(split_exactly([line], self._fields, self.width, self.file).to_pylist()))
        found = _SPARSE_ENTRY.findall(text[1:-1].strip())
        entries = {int(index): value for index, value, _ in found if index}
        if not text.endswith("}") or len(entries) < len(found) or max(entries, default=0) >= self.width:
            raise self.file.error(
                number,
                f"a sparse row must be {{index value, ...}}, with distinct indices below {self.width:,}. Repair it.",
            )
        return entries

    def _split_sparse(self, block: list[Line]) -> Cells:
        rows = [self._entries(line) for line in block]
        texts = pa.array([text for row in rows for text in row.values()], pa.string())
        columns = np.array([column for row in rows for column in row], np.int64)
        starts = np.array([0, *accumulate(map(len, rows))])
        return Cells(texts, columns, starts, [number for number, _ in block], _unquote)
