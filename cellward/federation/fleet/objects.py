"""A Flower message travels as a tree of objects. Ours have at most three, all plain data."""

from collections.abc import Callable

from flwr.app import Message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_head_values_from_object_content,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from google.protobuf.message import DecodeError

from cellward.errors import CellwardError

_KINDS = ("Message", "RecordDict", "ConfigRecord")


def take_apart(message: Message, run: int) -> tuple[ObjectTree, dict[str, bytes]]:
    """Stamp `message` with its run and its identifier, and give its tree and objects."""
    message.metadata.__dict__["_run_id"] = run
    with no_object_id_recompute():
        message.metadata.__dict__["_message_id"] = message.object_id
        objects = {name: part.deflate() for name, part in get_all_nested_objects(message).items()}
        return get_object_tree(message), objects


def object_ids(tree: ObjectTree) -> list[str]:
    ids = [branch.object_id for branch in iterate_object_tree(tree)]
    if len(ids) > len(_KINDS):
        raise CellwardError("The message has more parts than any that Cellward sends.")
    return ids


def put_together(tree: ObjectTree, fetch: Callable[[str], bytes]) -> Message:
    """The message of `tree`, whose objects come from a party that is not trusted."""
    contents = {name: fetch(name) for name in object_ids(tree)}
    try:
        kinds = {get_object_head_values_from_object_content(one)[0] for one in contents.values()}
        if kinds.issubset(_KINDS):
            message = inflate_object_from_contents(tree.object_id, contents)
            if isinstance(message, Message):
                message.metadata.__dict__["_message_id"] = tree.object_id
                return message
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, DecodeError):
        pass
    raise CellwardError("The message is garbled.")
