"""Parse a CSV, TSV, gzip, zip or xlsx file into its header and rows, and encode a table as CSV.

Every row of a file is returned, counted in a note, or refused.
"""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
lazy from bs4 import UnicodeDammit
lazy from openpyxl import load_workbook

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.column_names import ID_ROLES, SPLIT_LOOKUP, normalize_name

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_HEADER_ROW = 50
SEPARATORS = ",;\t|"
SENTINEL = "\N{END OF TEXT}"  # follows the last line, where only an unclosed quote can absorb it
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
DECIMAL = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")
READ_ERRORS = (
    OSError,
    EOFError,
    KeyError,
    SyntaxError,
    RuntimeError,
    zlib.error,
    zipfile.BadZipFile,
)

type Row = Sequence[str]
type RoleLookup = Mapping[str, str]
"""The role of each normalized column name. It distinguishes a header from a title."""


class ParsedFile(NamedTuple):
    header: Row
    rows: dict[int, Row]  # by row number
    notes: list[str]


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        formats = "a CSV, TSV, gzip, zip or xlsx file"
        raise UserError(f"Cannot read {path}: {reason}. Expected {formats}.") from error
    except csv.Error as error:
        raise UserError(f"Cannot read {path}: {error}. Check for an unclosed quote.") from error


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise UserError(f"{path} exceeds {MAX_BYTES // 2**20} MB. Remove unused columns or rows.")


@contextmanager
def _open_zip_member(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
        if len(names) != 1:
            raise UserError(f"{path} must hold one file; it holds {format_list(names) or 'none'}.")
        with archive.open(names[0]) as file:
            yield file


def open_text(path: Path) -> io.TextIOWrapper:
    """Decode by the byte order mark, or else as UTF-8, or else as Windows-1252."""
    open_file: Any = {".gz": gzip.open, ".zip": _open_zip_member}.get(path.suffix.lower(), open)
    with _translate_errors(path), open_file(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_size(path, len(content))
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    encoding = decoded.original_encoding or "utf-8"
    return io.TextIOWrapper(io.BytesIO(decoded.markup), encoding, errors="replace")


def _has_content(row: Row) -> bool:
    return bool("".join(row).strip())


def _find_roles(row: Row, lookup: RoleLookup) -> set[str]:
    """Class columns do not count, because their names are also values."""
    roles = {lookup[name] for name in map(normalize_name, row) if name in lookup}
    return {role for role in roles if not role.startswith("true_")}


def _rank_header(row: Row, lookup: RoleLookup) -> tuple[int, int]:
    """Rank a row by its known column names, an ID counting double, and then by its text values."""
    roles = _find_roles(row, lookup)
    if sum(map(bool, row)) == 1:  # a title, unless it names the only column
        return len(roles), len(roles)
    texts = [value for value in map(str.strip, row) if value and not NUMBER.fullmatch(value)]
    has_index_column = bool(texts) and not row[0].strip()
    return len(roles) + (not roles.isdisjoint(ID_ROLES)), len(texts) + has_index_column


def _get_best_rank(rows: Iterable[Row], lookup: RoleLookup) -> tuple[int, int]:
    return max((_rank_header(row, lookup) for row in rows), default=(0, 0))


def _find_header(path: Path, rows: Sequence[Row], lookup: RoleLookup) -> int:
    """Return the index of the first row with the highest rank."""
    header = max(rows, key=lambda row: _rank_header(row, lookup), default=[])
    roles = _find_roles(header, lookup)
    if not roles and (not _rank_header(header, lookup)[1] or any(map(DECIMAL.fullmatch, header))):
        raise UserError(
            f"{path} has no header in its first {MAX_HEADER_ROW} rows. Name the columns."
        )
    index = rows.index(header)
    for number, row in enumerate(rows[:index], 1):
        if len(earlier_roles := _find_roles(row, lookup)) > 1 and earlier_roles <= roles:
            raise UserError(
                f"{path}: rows {number} and {index + 1} are different headers. Keep one."
            )
    return index


def _collect_rows(path: Path, titles: Sequence[Row], rows: Iterator[Row]) -> ParsedFile:
    """`rows` start with the header, and `titles` are the rows above it."""
    header = next(rows)
    body: dict[int, Row] = {}
    repeat_count = 0
    for number, row in enumerate(rows, len(titles) + 2):
        if row == header:
            repeat_count += 1
        elif row and row[0] != SENTINEL and (row[0].strip() or _has_content(row)):
            body[number] = tuple(row)  # the garbage collector untracks tuples of strings
            if len(body) > MAX_ROWS:
                raise UserError(f"{path} is too long: the limit is {MAX_ROWS:,} rows.")
    notes = []
    if title_count := sum(map(_has_content, titles)):
        notes.append(f"The header is row {len(titles) + 1}. Skipped {title_count} row(s) above it.")
    if repeat_count:
        notes.append(f"Skipped {repeat_count:,} row(s) that repeat the header.")
    return ParsedFile(header, body, notes)


def _parse_lines(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parse_separately(lines: Iterable[str], separator: str) -> list[Row]:
    """Parse each line alone, so that an unclosed quote in a title cannot absorb the header."""
    limit = csv.field_size_limit()
    return [next(_parse_lines([line[:limit]], separator), []) for line in lines]


def _get_value_type(value: str) -> str:
    if NUMBER.fullmatch(value.strip()):
        return "number"
    return "split" if normalize_name(value) in SPLIT_LOOKUP else "text"


def _has_merged_rows(row: Row, header: Row, lookup: RoleLookup, separator: str) -> bool:
    """Whether a row with line breaks in a value is several rows, joined by stray quotes."""
    if row[-1].endswith(SENTINEL):
        return True
    # Two lines are as wide as the table. In prose, a comma is followed by a space and a word.
    field_separator = re.escape(separator) + r"(?! [^\W\d])"
    lines = separator.join(row).split("\n")
    if sum(len(re.split(field_separator, line)) >= len(header) for line in lines) > 1:
        return True
    # Or two lines have numbers and split names in the same columns as the row.
    signature = {
        (index, _get_value_type(value))
        for index, (name, value) in enumerate(zip(header, row, strict=False))
        if normalize_name(name) in lookup and _get_value_type(value) != "text"
    }
    line_types = [set(enumerate(map(_get_value_type, line.split(separator)))) for line in lines]
    return bool(signature) and sum(signature <= types for types in line_types) > 1


def _has_row_names(parsed: ParsedFile, separator: str, is_quoted: bool) -> bool:
    """R's write.table adds a first column without a name, and quotes the header."""
    rows = parsed.rows.values()
    if any(len(row) != len(parsed.header) + 1 for row in rows):
        return False
    names = {row[0] for row in rows}
    if len(names) < len(rows) or not any(row[-1].strip() for row in rows):
        return False
    # The extra value could also be an unnamed last column, or follow a decimal comma.
    return sum([is_quoted, separator != ",", all(map(str.isdigit, names))]) >= 2


def _parse_text(path: Path, lookup: RoleLookup) -> ParsedFile:
    lines = open_text(path)
    head = list(islice(lines, MAX_HEADER_ROW))
    heads = {separator: _parse_separately(head, separator) for separator in SEPARATORS}
    separator = max(heads, key=lambda separator: _get_best_rank(heads[separator], lookup))
    start = _find_header(path, heads[separator], lookup)
    if "\0" in head[start]:
        raise UserError(f"{path} seems to be UTF-16 without a byte order mark. Save it as UTF-8.")

    reader = _parse_lines(chain(head[start:], lines, ["\n", SENTINEL]), separator)
    parsed = _collect_rows(path, heads[separator][:start], reader)
    header, rows, notes = parsed
    multiline_rows = [number for number, row in rows.items() if "\n" in "".join(row)]
    for number in multiline_rows:
        if _has_merged_rows(rows[number], header, lookup, separator):
            raise UserError(
                f"{path}, row {number}: a quote opens here, and seems to enclose the rows below. "
                "Remove the quote, or the line breaks in that value."
            )
    if multiline_rows:
        notes = [
            *notes,
            f"A quoted value spans several lines in row {format_list(multiline_rows)}.",
        ]
    if _has_row_names(parsed, separator, is_quoted=head[start].startswith('"')):
        header = ["", *header]
    for number, row in rows.items():
        if len(row) > len(header) and _has_content(row[len(header) :]):
            raise UserError(
                f"{path}, row {number}: more values than column names. "
                "Quote values that contain the separator, and name every column."
            )
    return ParsedFile(header, rows, notes)


def _iterate_sheet(sheet: Any) -> Iterator[Row]:
    """Yield rows without trailing blanks. One stray value can inflate a sheet's dimensions."""
    sheet.reset_dimensions()
    for values in sheet.iter_rows(values_only=True):
        row = ["" if value is None else str(value) for value in values]
        while row and not row[-1].strip():
            row.pop()
        yield row


def _choose_sheet(path: Path, heads: dict[str, list[Row]], lookup: RoleLookup) -> str:
    ranks = {name: _get_best_rank(head, lookup) for name, head in heads.items()}
    best = max(ranks, key=lambda name: ranks[name])
    minimum = (min(ranks[best][0], 3), 1)  # 3 is an ID and one more known column
    candidates = [name for name, rank in ranks.items() if rank >= minimum]
    if len(candidates) > 1:
        raise UserError(f"{path}: sheets {format_list(candidates)} each hold a table. Keep one.")
    return best


def _parse_workbook(path: Path, lookup: RoleLookup) -> ParsedFile:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        heads = {
            sheet.title: list(islice(_iterate_sheet(sheet), MAX_HEADER_ROW))
            for sheet in workbook.worksheets
        }
        name = _choose_sheet(path, heads, lookup)
        start = _find_header(path, heads[name], lookup)
        rows = islice(_iterate_sheet(workbook[name]), start, None)
        parsed = _collect_rows(path, heads[name][:start], rows)
    if skipped := [other for other, head in heads.items() if other != name and any(head)]:
        parsed.notes.append(f"Read sheet {name}, and skipped {format_list(skipped)}.")
    return parsed


def _build_frame(header: Row, rows_by_number: dict[int, Row]) -> pd.DataFrame:
    """Pad short rows, and drop columns that have neither a name nor a value."""
    names = dict(enumerate(map(str.strip, header)))
    rows = list(rows_by_number.values())
    used_indices = {index for index, name in names.items() if name}
    if len(used_indices) < len(names) or set(map(len, rows)) != {len(names)}:
        for row in rows:
            used_indices.update(index for index, value in enumerate(row) if value.strip())
        indices = sorted(used_indices)
        rows = [tuple(row[index] if index < len(row) else "" for index in indices) for row in rows]
    columns = [names.get(index, "") for index in sorted(used_indices)]
    return pd.DataFrame(rows, index=list(rows_by_number), columns=columns, dtype=object)


def parse_file(path: Path, lookup: RoleLookup) -> tuple[pd.DataFrame, list[str]]:
    """Return the values as text, indexed by row number, and notes on the rows that were skipped."""
    parse = _parse_workbook if path.suffix.lower() == ".xlsx" else _parse_text
    with _translate_errors(path):
        header, rows, notes = parse(path, lookup)
    return _build_frame(header, rows), notes


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.startswith(FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value


def encode_csv(table: pd.DataFrame) -> bytes:
    """Prefix an apostrophe to text that a spreadsheet would run. Reading removes it again."""
    text_columns = table.select_dtypes(exclude=["number", "bool"])
    escaped = table.assign(**{name: table[name].map(_escape_formula) for name in text_columns})
    return escaped.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n").encode()
