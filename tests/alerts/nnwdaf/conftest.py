from functools import cache
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft4Validator, ValidationError
from jsonschema.validators import extend
from referencing import Registry
from referencing.jsonschema import DRAFT4

SPECIFICATIONS = Path(__file__).parents[4] / "shared" / "3gpp" / "Rel-17"


@cache
def _file(name):
    text = (SPECIFICATIONS / name).read_text("utf-8")
    return DRAFT4.create_resource(yaml.load(text, yaml.CSafeLoader))


def _open_enum(validator, options, value, schema):
    """3GPP's enums admit any string for the sake of later releases, so a misspelling would pass."""
    closed = options[:1] if "enum" in options[0] and options[0].get("type") == "string" else options
    yield from Draft4Validator.VALIDATORS["anyOf"](validator, closed, value, schema)


def _known_members(validator, members, value, schema):
    """Unknown members would pass too."""
    if isinstance(value, dict) and (unknown := value.keys() - members.keys()):
        yield ValidationError(f"unknown members {unknown}")
    yield from Draft4Validator.VALIDATORS["properties"](validator, members, value, schema)


@pytest.fixture(scope="session")
def conforms():
    """Checks a message against a schema of 3GPP's own OpenAPI files."""
    if not SPECIFICATIONS.is_dir():
        pytest.skip("the 3GPP specifications are not at ../shared/3gpp")
    strict = extend(Draft4Validator, {"anyOf": _open_enum, "properties": _known_members})

    def check(message, schema, file="TS29520_Nnwdaf_EventsSubscription"):
        reference = {"$ref": f"{file}.yaml#/components/schemas/{schema}"}
        strict(reference, registry=Registry(retrieve=_file)).validate(message)

    return check
