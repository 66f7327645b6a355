"""Starts the dashboard: on loopback with a token, and elsewhere only with TLS and a login."""

import gc
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Self

import streamlit
from pydantic import Field, model_validator
from streamlit.web.bootstrap import load_config_options

from cellward.alerts.calling import tls_context
from cellward.alerts.settings import Tls, is_loopback
from cellward.dashboards.analysts import Analysts
from cellward.dashboards.gate import Gate
from cellward.federation.address import listen
from cellward.federation.serving import http_server
from cellward.files import make_private
from cellward.studies.progress import SILENT, Progress
from cellward.studies.workspace.opening import Workspace
from cellward.studies.workspace.sources import Sources

# These outrank any config.toml of the user's.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "global.disableWidgetStateDuplicationWarning": True,
    "logger.enableRich": False,
    "logger.level": "error",
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxMessageSize": 50,
    "server.maxUploadSize": 1,
    "theme.baseFontSize": 15,
    "theme.borderColor": "#8a94a64d",
    "theme.baseRadius": "0.5rem",
    "theme.headingFontSizes": ["1.75rem", "1.25rem", "1.1rem"],
    "theme.showSidebarBorder": True,
    "theme.light.primaryColor": "#2563c9",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f2f4f8",
    "theme.light.textColor": "#1b2330",
    "theme.dark.primaryColor": "#4a8ae2",
    "theme.dark.backgroundColor": "#10141b",
    "theme.dark.secondaryBackgroundColor": "#1a212c",
    "theme.dark.textColor": "#e4e9f1",
}


class Access(Tls):
    host: str = "127.0.0.1"
    port: int = Field(default=8501, ge=0, lt=2**16)
    analysts: Path | None = None

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not is_loopback(self.host) and not (self.analysts and self.certificate):
            raise ValueError(
                "Beyond loopback the dashboard needs a login and TLS: give --analysts FILE "
                "(`cellward analyst` writes it), --certificate and --key."
            )
        return self


def serve(
    sources: Sources, access: Access, ready: Callable[[str], None], progress: Progress = SILENT
) -> None:
    """Serve until interrupted. `ready` hears the URL, with any token, once all is loaded."""
    if access.analysts:
        Analysts.load(access.analysts)
    context = tls_context(access, ssl.Purpose.CLIENT_AUTH) if access.certificate else None
    host = f"[{access.host}]" if ":" in access.host else access.host
    listen(f"{host}:{access.port}").close()  # A port that is taken should not cost a long wait.
    site = streamlit.App(Path(__file__).with_name("script.py"))
    load_config_options(_OPTIONS)
    workspace = Workspace(sources, progress)
    if workspace.run:  # An older run may be open to others, and thresholds are written there.
        make_private(workspace.run.folder / "local")
    progress.stage("Preparing the pages")
    from cellward.dashboards import app

    app.prepare(workspace, login=access.analysts is not None)
    gc.freeze()  # Otherwise a page now and then waits while all modules are searched for garbage.
    gate = Gate(site, access.analysts)
    server = http_server(gate, context, ws="websockets-sansio", timeout_graceful_shutdown=2)
    with listen(f"{host}:{access.port}") as listener:
        url = f"{'https' if context else 'http'}://{host}:{listener.getsockname()[1]}"
        ready(url if access.analysts else f"{url}/?token={gate.token}")
        server.run([listener])
