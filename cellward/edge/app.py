"""The Flower ClientApp of an edge: an order in, sealed shares out."""

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from pydantic import ValidationError

from cellward.detector.order import Order
from cellward.edge.site import Site
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.federation.binding import Binding
from cellward.mpc.contribution import Contributor
from cellward.mpc.encoding import encode
from cellward.privacy.ledger import BudgetSpent


def client_app(site: Site, contributor: Contributor) -> ClientApp:
    app = ClientApp()

    @app.train()
    def answer(message: Message, context: Context) -> Message:
        # Reasons are fixed words, because an exception's text may hold data.
        try:
            contribution = _contribute(site, contributor, message)
        except BudgetSpent:
            reason = "budget spent"
        except (CellwardError, ValidationError):
            reason = "order refused"
        else:
            return Message(messages.pack(contribution=contribution), reply_to=message)
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)

    return app


def _contribute(site: Site, contributor: Contributor, message: Message) -> bytes:
    text, weights = messages.unpack(message, "order"), messages.unpack(message, "weights")
    order = Order.model_validate_json(text)
    binding = Binding(
        federation=order.federation,
        round=order.round,
        digest=messages.digest(text, weights),
        size=order.work.size,
    )
    return contributor.contribute(binding, encode(site.release(order, weights), order.work.bound))
