"""Paths and URLs."""

import re


def is_remote(location: str) -> bool:
    return "://" in location or location.startswith("/vsi")


def without_credentials(text: str) -> str:
    """Drop passwords and signatures from any URLs, so that messages and run.json can be shared."""
    return re.sub(r"(://)(?:[^/\s@]*@)?([^\s?]*)(?:\?[^\s']*)?", r"\1\2", text)
