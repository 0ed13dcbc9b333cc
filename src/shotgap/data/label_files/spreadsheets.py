"""Excel and OpenDocument workbooks."""

import zipfile
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from shotgap._utils.messages import cause_of, first_few, note, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.columns import find_header, no_header, read_columns
from shotgap.data.label_files.entries import MAX_BYTES, LabelFile, NotALabelFileError, as_text
from shotgap.data.splits import part_named
from shotgap.data.text import unguard_cell

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def read_spreadsheet(file: Path, reading: ReadOptions) -> LabelFile:
    """Every visible sheet that labels images counts. One that is named after a part holds that part."""
    sheets, tables = _sheets(file), {}
    for name, cells in sheets.items():
        rank, header, rows = find_header(enumerate(cells, 1), reading)
        if rank:
            tables[name] = read_columns(file, header, rows, reading)
    if not tables:
        raise no_header(
            file, next((",".join(row) for cells in sheets.values() for row in cells if any(row)), ""), reading
        )
    tables = {name: table for name, table in tables.items() if not table.lacks_labels} or tables
    if unused := [name for name, cells in sheets.items() if cells and name not in tables]:
        note(f"These sheets of {file} label no images: {first_few(unused)}.")
    parts = {name: part_named(name) or "" for name in tables} if len(tables) > 1 else {}
    entries = [
        replace(entry, split=entry.split or parts.get(name, ""), origin=f"sheet {name}, {entry.origin}")
        for name, table in tables.items()
        for entry in table.entries
    ]
    return replace(next(iter(tables.values())), layout="a spreadsheet", entries=entries)


def _sheets(file: Path) -> dict[str, list[list[str]]]:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as packed:
                size = sum(member.file_size for member in packed.infolist() if member.filename.endswith(".xml"))
            require(size <= MAX_BYTES, f"{file} unpacks to over the limit of {MAX_BYTES / 1e9:g} GB. Save it as CSV.")
        with file.open("rb") as content:
            book = CalamineWorkbook.from_filelike(content)
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in shown}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise NotALabelFileError(f"{file} cannot be read ({cause_of(error)}). Save it again, or as CSV.") from error
    if hidden := [name for name in book.sheet_names if name not in shown]:
        note(f"Passed over the hidden sheets of {file}: {first_few(hidden)}.")
    return {name: [[unguard_cell(as_text(cell)) for cell in row] for row in rows] for name, rows in sheets.items()}
