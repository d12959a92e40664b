"""Excel workbooks. A sheet is as untidy as a CSV file, so it is read as one."""

import csv
from typing import Any

from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.names import matching
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.readers.delimited import read_delimited
from dfs.ingestion.request import Request
from dfs.ingestion.text_file import TextFile


def read_excel(path: str, source: str, request: Request) -> RawTable:
    from python_calamine import CalamineWorkbook

    limits.check_archive(source, path)
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        asked = [names[index] for index in matching([request.key], names)] if request.key else names
        sheets = [
            sheet for name in asked if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height
        ]
    if len(sheets) > 1:  # Sheets of notes have no numbers beside their text.
        sheets = [sheet for sheet in sheets if sheet.width > 1 and _has_numbers(sheet.to_python(nrows=100))]
    if len(sheets) != 1:
        raise DfsError(f"{source} has the sheets {some_of(names)}. Name one that holds a table with --key.")
    copy = request.scratch_file()
    with open(copy, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t")
        first_column = (sheets[0].start or (0, 0))[1]
        for row in sheets[0].to_python(skip_empty_area=False):
            writer.writerow(_cell_text(cell, request.decimal or ".") for cell in row[first_column:])
    return read_delimited(TextFile(copy, source), request)


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(isinstance(cell, float | int) for row in rows for cell in row)


def _cell_text(cell: object, decimal: str) -> str:
    """Keep each row on one line, so that line numbers in messages are row numbers."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return " ".join(str(cell).splitlines())
