"""The list of commands, and the one place where an error becomes a line and an exit status."""

import signal
import sys
from collections.abc import Callable

import typer

from cellward.cli import (
    anonymize,
    audit,
    dashboard,
    datasets,
    encrypted,
    experiments,
    federation,
    provision,
    replay,
    studies,
    threats,
)
from cellward.errors import CellwardError

app = typer.Typer(
    help="Private, federated anomaly detection for 5G telemetry.",
    add_completion=False,
    no_args_is_help=True,
    # A decorated traceback could print subscribers' data.
    pretty_exceptions_enable=False,
)

command: Callable[..., None]
for command in (studies.demo, studies.train, studies.score, studies.evaluate):
    app.command(rich_help_panel="Study files")(command)
for command in (experiments.compare, experiments.tune, studies.export):
    app.command(rich_help_panel="Study files")(command)
app.command(rich_help_panel="Study files")(audit.audit)
for command in (dashboard.dashboard, dashboard.explain, dashboard.analyst):
    app.command(rich_help_panel="Analysts")(command)
for service in federation.COMMANDS:
    app.command(rich_help_panel="Federation")(service)
app.add_typer(provision.provision, name="provision", rich_help_panel="Federation")
app.add_typer(threats.threats, name="threats", rich_help_panel="Threats")
app.add_typer(encrypted.encrypted, name="encrypted", rich_help_panel="Threats")
app.command(rich_help_panel="Data")(datasets.generate)
app.command(rich_help_panel="Data")(replay.replay)
app.command(rich_help_panel="Data")(anonymize.anonymize)
app.add_typer(datasets.datasets, name="datasets", rich_help_panel="Data")


_EXTRAS = {
    "captum": ("explain", "dashboard"),
    "hypercorn": ("edge", "dashboard", "encrypted"),
    "influxdb_client": ("streams", "edge", "dashboard"),
    "kafka": ("streams", "edge", "dashboard"),
    "onnx": ("onnx",),
    "optuna": ("tune",),
    "prometheus_client": ("edge", "aggregator", "trustee", "dashboard"),
    "streamlit": ("dashboard",),
    "tenseal": ("encrypted",),
}
"""The extras that bring each optional library. A command names its own, or else the first."""


def run() -> None:
    # Unwinding on SIGTERM removes drafts, as it does on Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="cellward")
    except ModuleNotFoundError as error:
        if (extras := _EXTRAS.get(error.name or "")) is None:
            sys.exit(f"error: This needs {error.name}: in Cellward's checkout, pip install .")
        extra = sys.argv[1] if sys.argv[1] in extras else extras[0]
        sys.exit(f"error: This needs an extra: in Cellward's checkout, pip install '.[{extra}]'")
    except (CellwardError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).splitlines()))
