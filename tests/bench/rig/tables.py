"""Prints records as a table."""

from rig.programs import Record


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3f}"
    return str(value)


def print_table(records: list[Record]) -> None:
    names = list(dict.fromkeys(name for record in records for name in record if name != "error"))
    rows = [names, *([cell(record.get(name, "-")) for name in names] for record in records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, record in zip(rows, [{}, *records], strict=True):
        line = "  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True))
        print(line + (f"  FAILED: {record['error']}" if "error" in record else ""), flush=True)
