"""What `cellward doctor` checks for a trustee, which dials nobody."""

import tempfile
from pathlib import Path

from cellward.errors import CellwardError
from cellward.federation.doctor import Checks
from cellward.federation.kit import Kit
from cellward.mpc.mpspdz import MpSpdzEngine
from cellward.mpc.service import TrusteeSettings


def checks(settings: TrusteeSettings, kit: Kit) -> Checks:
    def cohort() -> str:
        if len(kit.roster.current().of("edge")) < settings.cohort:
            raise CellwardError(
                f"The roster has fewer edges than the cohort of {settings.cohort}: add edges."
            )
        return f"at least {settings.cohort} edges"

    def engine() -> str:
        if settings.engine == "embedded":
            return "embedded, which does not check updates"
        with tempfile.TemporaryDirectory() as scratch:
            MpSpdzEngine(settings.mpspdz, kit, Path(scratch, "mpspdz"))
        return f"{settings.mpspdz.installation().party}, and the program compiles"

    return [("cohort", cohort), ("engine", engine)]
