"""A provider's classifier, used like a local one. Its keys never leave this process's memory."""

import httpx
import numpy as np
from pydantic import ConfigDict, ValidationError

from cellward.alerts.calling import tls_context
from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.federation.dialling import printable
from cellward.privacy.secret import read_secret
from cellward.settings import Settings
from cellward.threats.card import Card
from cellward.threats.encrypted.inference import Call, decrypt, request_for
from cellward.threats.encrypted.keys import SecretKey
from cellward.threats.encrypted.messages import LARGEST_MESSAGE
from cellward.threats.predictions import Predictions
from cellward.threats.settings import ThreatSettings


class _Problem(Settings):
    model_config = ConfigDict(extra="ignore")

    detail: str


class RemoteClassifier:
    def __init__(self, settings: ThreatSettings) -> None:
        if settings.provider is None or settings.token_file is None:
            raise CellwardError("Name a provider and its token file.")
        self._settings, self._url = settings, httpx.URL(str(settings.provider))
        self._authorization = f"Bearer {read_secret(settings.token_file)}"
        self._tls = tls_context(settings)
        self._card: Card | None = None

    @property
    def card(self) -> Card:
        if self._card is None:
            try:
                self._card = Card.received(self._call("GET", "/v1/card"))
            except ValidationError:
                raise CellwardError("The provider's card cannot be used: tell it.") from None
        return self._card

    def classify(self, values: Doubles, *, clip: bool = False) -> Predictions:
        """Label (rows, features) `values` in real units, with one call for each block of rows."""
        card = self.card
        inputs = card.inputs(values, clip=clip)
        # With new keys each time, nothing that a provider learns of one helps it with the next.
        key, public = SecretKey.generate(card.depth)
        labels, confidences = [], []
        for start in range(0, len(inputs), key.scheme.slots):
            block = inputs[start : start + key.scheme.slots]
            # A block costs the same however full it is, so its rows need not be counted aloud.
            padded = np.pad(block, ((0, key.scheme.slots - len(block)), (0, 0)))
            call = Call().pack([public, request_for(key, card, padded)])
            answered = decrypt(key, self._call("POST", "/v1/answers", call))
            if len(answered.labels) != len(padded):
                raise CellwardError("The provider answered another request: try again.")
            labels += answered.labels[: len(block)]
            confidences.append(answered.confidence[: len(block)])
        return Predictions(labels, np.concatenate(confidences))

    def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        settings, who = self._settings, f"The provider at {self._url.netloc.decode()}"
        headers = {"authorization": self._authorization, "accept-encoding": "identity"}
        extensions = {"sni_hostname": settings.server_name} if settings.server_name else {}
        reply = bytearray()
        try:
            with (
                httpx.Client(
                    base_url=self._url,
                    verify=self._tls,
                    timeout=settings.timeout_seconds,
                    trust_env=False,
                ) as http,
                http.stream(
                    method, path, content=body, headers=headers, extensions=extensions
                ) as response,
            ):
                for chunk in response.iter_raw():
                    reply += chunk
                    if len(reply) > LARGEST_MESSAGE:
                        raise CellwardError(f"{who} sent an answer that is too large.")
        except httpx.HTTPError as error:
            raise CellwardError(f"{who} is out of reach ({error}).") from None
        if response.is_success:
            return bytes(reply)
        self._card = None  # The provider may have a new classifier by now.
        try:
            reason = printable(_Problem.received(bytes(reply)).detail)
        except ValidationError:
            reason = f"status {response.status_code}"
        raise CellwardError(f"{who} refused: {reason}")
