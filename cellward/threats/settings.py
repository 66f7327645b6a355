"""The [threats] section of an edge's settings."""

from typing import Self

from pydantic import Field, HttpUrl, model_validator

from cellward.alerts.settings import Dialling, is_loopback
from cellward.settings import Located


class ThreatSettings(Dialling):
    """Without a classifier or a provider, incidents get no label."""

    classifier: Located | None = None
    """A folder such as RUN/threats."""
    provider: HttpUrl | None = None
    token_file: Located | None = None
    timeout_seconds: float = Field(default=120, gt=0, le=3600)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.classifier and self.provider:
            raise ValueError("name a classifier or a provider, not both")
        if (self.provider is None) != (self.token_file is None):
            raise ValueError("give provider and token_file together")
        if (url := self.provider) and url.scheme == "http" and not is_loopback(url.host or ""):
            raise ValueError("the token would travel in the clear: reach the provider by https")
        return self

    @property
    def enabled(self) -> bool:
        return bool(self.classifier or self.provider)
