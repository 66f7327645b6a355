"""The bodies of the requests that change something. Each names who asks."""

from pydantic import ConfigDict, Field

from cellward.alerts.records import MAX_PAGE, Comment, Label, Silence, State, WatchList
from cellward.settings import Settings


class Signed(Settings):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns about a model that is built late.

    actor: Label


class NewState(Signed):
    ids: tuple[Label, ...] = Field(max_length=MAX_PAGE)
    state: State
    comment: Comment = ""


class NewComment(Signed):
    id: Label
    text: Comment


class NewSilence(Signed):
    silence: Silence


class NewWatch(Signed):
    watched: WatchList


class NewThreshold(Signed):
    value: float
    model: Label
