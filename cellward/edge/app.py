"""The Flower ClientApp of an edge: an order in, sealed shares out."""

from collections.abc import Callable
from typing import Protocol

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from pydantic import ValidationError

from cellward.arrays import Floats
from cellward.detector.order import Order
from cellward.edge.policy import OrderRefused
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.mpc.contribution import Contributor
from cellward.mpc.weighting import weighted
from cellward.privacy.ledger import BudgetSpent


class Releaser(Protocol):
    """A `Site`, or a service's guard around one."""

    def release(self, order: Order, weights: bytes) -> Floats: ...


def client_app(
    site: Releaser,
    contributor: Contributor,
    weight: float = 1.0,
    read: Callable[[bytes], Order] = Order.model_validate_json,
) -> ClientApp:
    """`weight` is the edge's private weight, for the rounds that have such.

    A service's `read` limits the length of an order.
    """
    app = ClientApp()

    def contribute(message: Message) -> bytes:
        order = read(messages.unpack(message, "order"))
        weights = messages.unpack(message, "weights")
        update = site.release(order, weights)
        values = weighted(update, order.work.bound, order.summing, contributor.edge, weight)
        return contributor.contribute(order.binding(weights), values)

    @app.train()
    def answer(message: Message, context: Context) -> Message:
        # Only a policy's reasons are passed on, because another exception's text may hold data.
        try:
            return Message(messages.pack(contribution=contribute(message)), reply_to=message)
        except OrderRefused as refusal:
            reason = str(refusal)
        except BudgetSpent:
            reason = messages.BUDGET_SPENT
        except (CellwardError, ValidationError, OSError):
            reason = messages.FAILED
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)

    return app
