"""Reads a number as a person types it, or copies it from a page."""

import re

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
"""Matches a number with a comma between its thousands, such as 10,000."""

_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{INFINITY}": "inf"})


def read_number(text: str) -> int | float:
    """Returns the number in `10,000`, `1e4` or `-0.5`, where the minus may be Unicode's.

    Digits alone give an exact int. As with `float`, the result may be infinite or NaN.
    Raises ValueError with a message for the user.
    """
    plain = text.strip().translate(_TYPOGRAPHY)
    if GROUPED.fullmatch(plain):
        plain = plain.replace(",", "")
    try:
        return int(plain) if re.fullmatch(r"[-+]?\d{1,300}", plain) else float(plain)
    except ValueError:
        raise ValueError(f"Expected a number, not {text[:80]!r}.{comma_hint(text)}") from None


def comma_hint(text: str) -> str:
    """Returns a sentence, with a leading space, if a comma is why the text is not a number."""
    plain = text.strip().translate(_TYPOGRAPHY)
    if GROUPED.fullmatch(plain) or not re.fullmatch(r"[-+]?[\d.]*,[\d., ]+([eE][-+]?\d+)?", plain):
        return ""
    return " A comma only separates thousands, as in 10,000. Write decimals with a point: 1.5."


def split_number(text: str) -> str:
    """Returns the message for a number whose comma a list or a mapping would split it at."""
    return (
        f"A comma separates items here, so {text} would be two. "
        "Write a number with no comma, and put a space after a comma between items."
    )


def refuse_ambiguous_commas(text: str) -> None:
    """Raises ValueError for a typed list such as `1,500, 2,500`, which has commas of two kinds.

    With commas of one kind, as in `256,256`, each separates two items.
    """
    unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "", text)
    for items in re.split(r"[][(){}:]", unquoted):
        parts = re.split(r",\s+", items.strip(", "))
        if len(parts) > 1 and (grouped := next(filter(GROUPED.fullmatch, parts), None)):
            raise ValueError(split_number(grouped))
