"""An MP-SPDZ that the operator installed, and the working folder that its party needs."""

import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

from cryptography import x509

from cellward.errors import CellwardError
from cellward.federation.authority import AUTHORITY
from cellward.federation.keys import TLS_KEY
from cellward.federation.kit import CERTIFICATE

PARTY = "replicated-ring-party.x"
HOME_VARIABLE = "CELLWARD_MPSPDZ"


@dataclass(frozen=True)
class Installation:
    party: Path
    compiler: Path

    @classmethod
    def find(cls, home: Path | None = None) -> Self:
        """Look in `home`, or else in the folder that CELLWARD_MPSPDZ names, or else on PATH."""
        place = home or os.environ.get(HOME_VARIABLE) or None
        if found := shutil.which(PARTY, path=place):
            party = Path(found).resolve()
            # A release keeps its binaries in bin/PLATFORM, two folders below the compiler.
            for folder in party.parents[:3]:
                if (folder / "compile.py").is_file():
                    return cls(party, folder / "compile.py")
        raise CellwardError(
            f"MP-SPDZ ({PARTY} and compile.py) is not {f'in {place}' if place else 'on PATH'}: "
            f"install release 0.4.2 and name its folder in mpspdz.home or {HOME_VARIABLE}."
        )

    def compile(self, folder: Path, arguments: list[str]) -> str:
        """Compile our program into `folder`, and return the name under which it runs."""
        (folder / "round.mpc").write_text(files(__package__).joinpath("round.mpc").read_text())
        command = [sys.executable, str(self.compiler), "-R", "64", "round.mpc", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CellwardError(
                f"{self.compiler} failed ({last_line(done.stderr)}): install MP-SPDZ 0.4.2."
            )
        return "-".join(["round", *arguments])


def lay_out(folder: Path, kit: Path, seat: int, parties: tuple[str, ...]) -> None:
    """Make a fresh working folder for the party in `seat`. No share is ever written there."""
    if folder.exists():
        shutil.rmtree(folder)
    data = folder / "Player-Data"
    data.mkdir(parents=True)
    (folder / "hosts").write_text("".join(f"{address}\n" for address in parties))
    links = {
        f"P{seat}.pem": kit / CERTIFICATE,
        f"P{seat}.key": kit / TLS_KEY,
        f"{_subject_hash(kit / AUTHORITY)}.0": kit / AUTHORITY,
        # Pipes in both directions, so that no output of an earlier run can be taken for this one's.
        f"Input-Binary-P{seat}-0": Path("/dev/stdin"),
        f"Binary-Output-P{seat}-0": Path("/dev/stdout"),
    }
    for name, target in links.items():
        (data / name).symlink_to(target)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _subject_hash(certificate: Path) -> str:
    """The name under which OpenSSL looks for an authority whose own is short and in lower case."""
    subject = x509.load_pem_x509_certificate(certificate.read_bytes()).subject.public_bytes()
    return hashlib.sha1(subject[2:], usedforsecurity=False).digest()[3::-1].hex()
