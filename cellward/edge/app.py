"""The Flower ClientApp of an edge: an order in, sealed shares out."""

from collections.abc import Callable

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from pydantic import ValidationError

from cellward.detector.order import Order
from cellward.edge.policy import OrderRefused
from cellward.edge.site import Site
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.mpc.contribution import Contributor
from cellward.mpc.weighting import weighted
from cellward.privacy.ledger import BudgetSpent


def client_app(site: Site, contributor: Contributor) -> ClientApp:
    """For a study, whose aggregator is in the same process."""

    def contribute(message: Message) -> bytes:
        order = Order.model_validate_json(messages.unpack(message, "order"))
        weights = messages.unpack(message, "weights")
        update = site.release(order, weights)
        values = weighted(update, order.work.bound, order.summing, contributor.edge)
        return contributor.contribute(order.binding(weights), values)

    return answering(contribute)


def answering(contribute: Callable[[Message], bytes]) -> ClientApp:
    """Replies to each order with its contribution, or with a reason that holds no data."""
    app = ClientApp()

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
