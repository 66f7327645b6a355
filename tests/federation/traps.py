"""Runs a real service in a forked process, with test hooks around a few of its functions.

The hooks only watch, until a test drops a file into the `spy` folder that tells one to stop the
process, or to make an edge or a trustee lie.
"""

import json
import logging
import os
import tempfile
from functools import wraps
from pathlib import Path

import numpy as np

from cellward.aggregator.checkpoints import Checkpoints
from cellward.aggregator.rounds import Rounds
from cellward.cli import federation as commands
from cellward.edge.guard import Guard
from cellward.edge.site import Site
from cellward.federation.fleet.node import FleetNode
from cellward.mpc import mpspdz, service, shares
from cellward.mpc.contribution import Contributor
from cellward.mpc.link import RemoteTrustee
from cellward.mpc.secure_sum import SecureSum
from cellward.mpc.trustee import Trustee

PHASES = {
    "edge": {
        "on the order": (Guard, "release"),
        "after paying": (Contributor, "contribute"),
        "while uploading": (FleetNode, "PushObject"),
    },
    "trustee": {
        "on beginning": (Trustee, "begin"),
        "on a share": (Trustee, "accept"),
        "on the list": (Trustee, "release"),
    },
    "aggregator": {
        "before ordering": (Rounds, "send"),
        "while relaying": (RemoteTrustee, "accept"),
        "before the release": (RemoteTrustee, "release"),
        "before saving": (Checkpoints, "add"),
    },
}
IN_MPSPDZ = "while its party runs"
_LAST_ROUND = {"last_round": 2**53 - 2}


def serve(name, settings: Path, spy: Path):
    role = settings.stem
    tempfile.tempdir = str(settings.parent)
    logging.basicConfig(filename=settings.with_name("service.log"), force=True)
    if role == "edge":
        _watch_edge(name, spy)
    if role == "aggregator":
        _watch_sums(spy)
    if (spy / f"{name} lie").exists() and role == "trustee":
        _around(service, "TrusteeStatus", lambda status, **true: status(**true | _LAST_ROUND))
    for phase, (owner, function) in PHASES[role].items():
        _around(owner, function, _trap(spy / f"{name} {phase}"))
    _around(mpspdz.subprocess.Popen, "communicate", _trap(spy / f"{name} {IN_MPSPDZ}"))
    getattr(commands, role)(settings)


def _around(owner, name, hook):
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **named: hook(original, *args, **named)))


def _trap(path):
    def hook(original, *args, **named):
        try:
            sprung = path.rename(path.with_suffix(".sprung"))
        except FileNotFoundError:
            pass
        else:
            os.kill(os.getpid(), int(sprung.read_text()))
        return original(*args, **named)

    return hook


def _watch_edge(name, spy):
    def lie():
        path = spy / f"{name} lie"
        return path.read_text() if path.exists() else None

    def remember(*secrets):
        with (spy / "secrets").open("ab") as file:
            file.write(b"".join(bytes(secret[:8]) for secret in secrets))

    def split(original, values):
        packed = original(values)
        grown = [shares.unpack(share, seat, 1).tobytes() for seat, share in enumerate(packed)]
        remember(*packed, *grown)
        return packed

    def release(original, *args):
        update = original(*args)
        return update * np.nan if lie() == "nan" else update

    def contribute(original, contributor, binding, values, total):
        np.save(spy / f"{name} {binding.round}.npy", values)
        first = np.arange(values.size) == 0
        untrue = {
            "scaled": values * np.uint64(2**14),
            "squares wrap": first.astype(np.uint64) << np.uint64(32),
            "nan as an integer": first.astype(np.uint64) << np.uint64(63),
        }
        contribution = original(contributor, binding, untrue.get(lie(), values), total)
        remember(contribution[-8:])
        if lie() == "altered":
            return contribution[:-1] + bytes([contribution[-1] ^ 1])
        return contribution

    _around(shares, "split", split)
    _around(Site, "release", release)
    _around(Contributor, "contribute", contribute)


def _watch_sums(spy):
    def open_sum(original, secure_sum, binding, contributions):
        opened = original(secure_sum, binding, contributions)
        line = json.dumps([binding.round, opened.edges, opened.total.tolist()])
        with (spy / "sums").open("a") as file:
            file.write(line + "\n")
        return opened

    _around(SecureSum, "open", open_sum)
