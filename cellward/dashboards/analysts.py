"""Who may log in: a file of names and Argon2id hashes."""

import os
import re
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from cellward.errors import CellwardError
from cellward.settings import Settings

SHORTEST_PASSWORD = 12


class Analysts(Settings):
    format: Literal[1] = 1
    passwords: dict[str, str] = {}  # noqa: RUF012

    def admits(self, name: str, password: str) -> bool:
        """An unknown name takes as long to refuse as a wrong password."""
        if name not in self.passwords:
            _hashed(password)
            return False
        try:
            Argon2id.verify_phc_encoded(password.encode(), self.passwords[name])
        except InvalidKey:
            return False
        return True


def set_password(path: Path, name: str, password: str | None) -> None:
    """Add an analyst or change a password. None removes the analyst."""
    passwords = dict(Analysts.load(path).passwords) if path.exists() else {}
    if password is None:
        if passwords.pop(name, None) is None:
            raise CellwardError(f"{path} lists nobody of this name.")
    elif not re.fullmatch(r"\w[\w .@'-]{0,63}", name):
        raise CellwardError("A name has up to 64 letters, digits, spaces and . @ ' - _")
    elif len(password) < SHORTEST_PASSWORD:
        raise CellwardError(f"A password needs at least {SHORTEST_PASSWORD} characters.")
    else:
        passwords[name] = _hashed(password)
    Analysts(passwords=passwords).save(path, private=True)


def _hashed(password: str) -> str:
    """With the second set of parameters that RFC 9106 recommends."""
    kdf = Argon2id(salt=os.urandom(16), length=32, iterations=3, lanes=4, memory_cost=64 * 1024)
    return kdf.derive_phc_encoded(password.encode())
