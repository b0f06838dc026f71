"""Prints figures and tables."""

from collections.abc import Iterable, Sequence


def figure(value: float) -> str:
    """About three significant digits, and never an exponent."""
    return f"{value:,.{0 if abs(value) >= 99.5 else 1 if abs(value) >= 9.95 else 2}f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print(f"### {title}\n", *lines, sep="\n")
    print(*(f"\n{note}" for note in notes), sep="\n", end="\n\n" if notes else "\n", flush=True)
