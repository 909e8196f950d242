"""The form in which header titles and coded cell values are compared."""

import re
import unicodedata
from functools import lru_cache

_MAX_CHARACTERS = 200


@lru_cache(maxsize=8192)
def normalize_title(title: str) -> str:
    """Return `title` without case, accents, whitespace or punctuation other than %."""
    return normalize_words(title).replace(" ", "") or title.strip()


def normalize_words(title: str) -> str:
    """Return the words of `title` in lower case, without accents, separated by single spaces."""
    text = title[:_MAX_CHARACTERS].replace("%", " percent ")
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(
            character for character in decomposed if not unicodedata.combining(character)
        )
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", text).casefold()))


@lru_cache(maxsize=8192)
def normalize_value(value: str) -> str:
    """Like `normalize_title`, but `1.0` equals `1`."""
    return normalize_title(re.sub(r"(?<=[0-9])[.,]0+$", "", value))
