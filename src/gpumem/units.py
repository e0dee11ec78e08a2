"""Numbers and text as people read them."""


def figures(value: float) -> str:
    """Whole numbers from 10 up, and two figures below."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def number(value: float) -> str:
    """To four places, with no trailing zeros, as marks are written."""
    return f"{round(value, 4):.10g}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{figures(seconds / size)} {unit}"
    return f"{figures(seconds * 1e6)} µs"


def short(count: float) -> str:
    """A power of two as 512, 2K or 8M."""
    for unit, size in (("M", 2**20), ("K", 2**10)):
        if count >= size:
            return f"{count / size:g}{unit}"
    return f"{count:g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(words: str, most: int) -> str:
    return words if len(words) <= most else words[: most - 1] + "…"
