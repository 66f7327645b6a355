"""A live edge, under the methods of `cellward.alerts.desk.Desk`."""

from collections.abc import Sequence
from typing import Any, Self

import httpx
from pydantic_core import from_json

from cellward.alerts.api.requests import (
    NewComment,
    NewSilence,
    NewState,
    NewThreshold,
    NewWatch,
    Signed,
)
from cellward.alerts.calling import tls_context
from cellward.alerts.context import Context
from cellward.alerts.database import NotFound, Unavailable
from cellward.alerts.records import (
    Action,
    AppliedThreshold,
    Campaign,
    Filter,
    Page,
    Silence,
    State,
    Status,
    StoredIncident,
    StoredSilence,
    WatchList,
)
from cellward.alerts.settings import Dialling, is_loopback
from cellward.errors import CellwardError
from cellward.federation.dialling import printable

LARGEST_ANSWER = 64 << 20
"""Bytes."""


class Client:
    def __init__(self, url: str, token: str, dialling: Dialling | None = None) -> None:
        try:
            self.url = httpx.URL(url)
        except httpx.InvalidURL:
            raise CellwardError("Write the edge's address as https://HOST:PORT.") from None
        if self.url.scheme != "https" and not is_loopback(self.url.host):
            raise CellwardError("The token would travel in the clear: write https://HOST:PORT.")
        if not (token.isascii() and token.strip().isprintable()):
            raise CellwardError("This is no token: take it from the edge's api.token.")
        dialling = dialling or Dialling(timeout_seconds=5)
        self._extensions = {"sni_hostname": dialling.server_name} if dialling.server_name else {}
        self._http = httpx.Client(
            base_url=self.url.join("/v1"),
            headers={"authorization": f"Bearer {token.strip()}"},
            verify=tls_context(dialling),
            timeout=dialling.timeout_seconds,
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def incidents(self, wanted: Filter | None = None) -> Page:
        query = (wanted or Filter()).model_dump(mode="json", exclude_none=True)
        return Page.checked(**self._call("GET", "incidents", **query))

    def incident(self, id: str) -> StoredIncident:
        return StoredIncident.checked(**self._call("GET", "incident", id=id))

    def context(self, id: str) -> Context | None:
        found = self._call("GET", "context", id=id)
        return Context.checked(**found) if found else None

    def campaigns(self) -> list[Campaign]:
        return [Campaign.checked(**one) for one in self._call("GET", "campaigns")]

    def history(self, id: str | None = None, offset: int = 0) -> list[Action]:
        found = self._call("GET", "history", id=id, offset=offset)
        return [Action.checked(**one) for one in found]

    def set_state(self, ids: Sequence[str], state: State, actor: str, comment: str = "") -> None:
        new = NewState.checked(ids=ids, state=state, actor=actor, comment=comment)
        self._call("POST", "states", new)

    def comment(self, id: str, text: str, actor: str) -> None:
        self._call("POST", "comments", NewComment.checked(id=id, text=text, actor=actor))

    def silence(self, silence: Silence, actor: str) -> StoredSilence:
        new = NewSilence.checked(silence=silence, actor=actor)
        return StoredSilence.checked(**self._call("POST", "silences", new))

    def silences(self) -> list[StoredSilence]:
        return [StoredSilence.checked(**one) for one in self._call("GET", "silences")]

    def end_silence(self, id: int, actor: str) -> None:
        self._call("DELETE", f"silences/{id:d}", actor=actor)

    def watch(self, watched: WatchList, actor: str) -> None:
        self._call("PUT", "watch-list", NewWatch.checked(watched=watched, actor=actor))

    def apply_threshold(self, value: float, model: str, actor: str) -> None:
        self._call("PUT", "threshold", NewThreshold.checked(value=value, model=model, actor=actor))

    def applied_threshold(self) -> AppliedThreshold | None:
        found = self._call("GET", "threshold")
        return AppliedThreshold.checked(**found) if found else None

    def status(self) -> Status:
        return Status.checked(**self._call("GET", "status"))

    def _call(self, method: str, path: str, body: Signed | None = None, **query: Any) -> Any:
        try:
            with self._http.stream(
                method,
                path,
                params={name: value for name, value in query.items() if value is not None},
                json=body and body.model_dump(mode="json"),
                extensions=self._extensions,
            ) as answer:
                text = bytearray()
                for piece in answer.iter_bytes():
                    text += piece
                    if len(text) > LARGEST_ANSWER:
                        raise CellwardError(f"{self.url} sent too large an answer: ask for less.")
            content: Any = None if answer.status_code == 204 else from_json(text)
            if answer.is_success:
                return content
            detail = printable(content["detail"])
        except httpx.HTTPError as error:
            raise Unavailable(
                f"The edge at {self.url} is out of reach ({error}): check that it runs, "
                "and the address in its [alerts.api]."
            ) from None
        except (ValueError, LookupError, TypeError):
            raise CellwardError(f"{self.url} is not an edge's API: check the address.") from None
        failures = {404: NotFound, 429: Unavailable, 503: Unavailable}
        raise failures.get(answer.status_code, CellwardError)(detail)
