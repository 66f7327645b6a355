"""Calls to other systems over HTTP, which go to the address given and nowhere else."""

import ssl

import httpx

from cellward.alerts.courier import Refused
from cellward.alerts.settings import Dialling, Tls
from cellward.errors import CellwardError

_FOR_GOOD = (400, 413, 422)
_LONGEST_ANSWER = 1 << 16


def tls_context(tls: Tls, purpose: ssl.Purpose = ssl.Purpose.SERVER_AUTH) -> ssl.SSLContext:
    """For peers outside the federation, which have the operator's certificates, not a kit's."""
    try:
        context = ssl.create_default_context(purpose, cafile=tls.authority)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        files = ", ".join(str(path) for path in (tls.authority, tls.certificate, tls.key) if path)
        raise CellwardError(f"TLS cannot be set up from {files}: {error}") from None
    if tls.authority:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class Caller:
    """Follows no redirect and uses no proxy of the environment."""

    def __init__(self, dialling: Dialling, *, http2: bool = False) -> None:
        self._extensions = {"sni_hostname": dialling.server_name} if dialling.server_name else {}
        self._client = httpx.Client(
            verify=tls_context(dialling),
            http1=not http2,
            http2=http2,
            timeout=dialling.timeout_seconds,
            follow_redirects=False,
            trust_env=False,
            headers={"user-agent": "NWDAF" if http2 else "cellward", "accept": "application/json"},
        )

    def post(self, url: str, body: object, headers: dict[str, str] | None = None) -> None:
        # Errors name the host alone, because a webhook's path is often its password.
        host = httpx.URL(url).netloc.decode()
        try:
            with self._client.stream(
                "POST", url, json=body, headers=headers, extensions=self._extensions
            ) as answer:
                # Reading to the end keeps the connection.
                for _ in answer.iter_raw():
                    if answer.num_bytes_downloaded > _LONGEST_ANSWER:
                        break
        except httpx.HTTPError as error:
            raise CellwardError(f"{host} is out of reach ({error}).") from None
        if not answer.is_success:
            failure = Refused if answer.status_code in _FOR_GOOD else CellwardError
            raise failure(f"{host} answered with status {answer.status_code}.")

    def close(self) -> None:
        self._client.close()
