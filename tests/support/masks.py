"""A table of people whose phone numbers are masked, and checks of what is left on disk."""

from __future__ import annotations

import hashlib
import hmac
from pathlib import Path
from typing import Any

import remains
from harness import Row, Site

SECRET = "correct-horse-battery-staple"
TOP = f'mask_key = "{SECRET}";'
BACKUP = 'backup = { dir = "var/backup"; };'
PHONE, NEW_PHONE, THIRD_PHONE = "13800138000", "13912348000", "13755550123"
CLEAR: list[str | bytes] = [
    SECRET,
    *(form for phone in (PHONE, NEW_PHONE, THIRD_PHONE) for form in remains.long_forms(int(phone))),
]


def hashed(text: str, secret: str = SECRET) -> str:
    return hmac.new(secret.encode(), text.encode(), hashlib.sha256).hexdigest()


def columns(mask: str = "hash", kind: str = "string", age: str = "int", more: str = "") -> str:
    """With an empty `mask`, the phone is in clear."""
    setting = f'mask = "{mask}";' if mask else ""
    return (
        f'{{ name = "id"; type = "long"; }}, {{ name = "phone"; type = "{kind}"; {setting} }}, '
        f'{{ name = "age"; type = "{age}"; }}{", " if more else ""}{more}'
    )


def person(phone: Any = PHONE, age: Any = 30, key: int = 1, **more: Any) -> Row:
    return {"id": key, "phone": phone, "age": age} | more


def holders(site: Site, *more: Path) -> list[Path]:
    return remains.holders(CLEAR, site.folder / "var", *more)


def assert_no_clear_value(site: Site, *printed: str) -> None:
    assert holders(site) == []
    assert [text for text in printed if any(isinstance(each, str) and each in text for each in CLEAR)] == []
