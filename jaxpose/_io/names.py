"""Normalising people's names, so that different spellings compare equal."""

import unicodedata

from jaxpose.errors import DataError

_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("‘’‚‛ʼʻ′`´", "'") | dict.fromkeys("“”„‟«»″", '"') | dict.fromkeys("‐‑‒–—−", "-")
)


def normalise_name(name: str) -> str:
    """Its NFC form, without surrounding spaces. Raises `DataError` unless it is printable."""
    if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise DataError(f"{name!r} is not a valid name: it must be printable Unicode text")
    return unicodedata.normalize("NFC", name.strip())


def fold_name(name: str) -> str:
    """A key that ignores case, invisible characters, and the kind of space, quote or dash."""
    visible = "".join(c for c in name if unicodedata.category(c) != "Cf")
    compatible = unicodedata.normalize("NFKC", visible.translate(_PLAIN_PUNCTUATION))
    return " ".join(unicodedata.normalize("NFC", compatible.casefold()).split())
