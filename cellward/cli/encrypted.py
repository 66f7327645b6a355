"""The commands of both sides of encrypted classification and training."""

import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cellward.cli.studies import names
from cellward.cli.threats import (
    ClassifierFolder,
    Clip,
    Features,
    LabelColumn,
    LabelsOut,
    TableFile,
    noted_table,
)
from cellward.errors import CellwardError
from cellward.files import whole_file, whole_folder

encrypted = typer.Typer(help="Classify and train on encrypted rows.", no_args_is_help=True)
_OPERATOR, _PROVIDER = "The operator, who holds the data and the secret key", "The provider"

SecretKeys = Annotated[Path, Option(metavar="FOLDER", help="The folder that `keys` wrote.")]
PublicKeysFile = Annotated[Path, Option(metavar="FILE", help="The operator's public.keys.")]
Out = Annotated[Path, Option(metavar="FILE", help="The file to write, for the other side.")]
Pem = Annotated[Path | None, Option(metavar="FILE", help="In PEM, for TLS.")]
_CARD = "The provider's classifier.json."


@encrypted.command(rich_help_panel=_OPERATOR)
def keys(
    out: Annotated[Path, Option(metavar="FOLDER", help="Gets secret.key and public.keys.")],
    card: Annotated[Path | None, Option(metavar="FILE", help=_CARD)] = None,
    training: Annotated[bool, Option("--training", help="For encrypted training.")] = False,
) -> None:
    """Make keys for a provider's classifier, or for training."""
    from cellward.threats.card import Card
    from cellward.threats.encrypted import learning
    from cellward.threats.encrypted.keys import PUBLIC_FILE, SecretKey

    if training == (card is not None):
        raise CellwardError("Give either --card or --training.")
    depth = learning.DEPTH if card is None else Card.load(card).depth
    key, public = SecretKey.generate(depth, rotations=training)
    key.save(out, public)
    typer.echo(f"Made key {key.name[:8]}. Hand over {out / PUBLIC_FILE} and nothing else.")


@encrypted.command(rich_help_panel=_OPERATOR)
def encrypt(
    table: TableFile,
    card: Annotated[Path, Option(metavar="FILE", help=_CARD)],
    keys: SecretKeys,
    out: Out,
    clip: Clip = False,
) -> None:
    """Encrypt the rows of a table as one request."""
    from cellward.threats.card import Card
    from cellward.threats.encrypted import inference
    from cellward.threats.encrypted.keys import SecretKey

    _spare(out, table, card, keys)
    key, wanted = SecretKey.load(keys), Card.load(card)
    values = noted_table(table, wanted.features).values
    _write(out, inference.encrypt(key, wanted, values, clip=clip))


@encrypted.command(rich_help_panel=_PROVIDER)
def answer(
    classifier: ClassifierFolder,
    request: Annotated[Path, Argument(metavar="REQUEST", help="What `encrypt` wrote.")],
    keys: PublicKeysFile,
    out: Out,
) -> None:
    """Classify a request without decrypting it."""
    from cellward.threats.classifier import Classifier
    from cellward.threats.encrypted import inference
    from cellward.threats.encrypted.keys import PublicKeys
    from cellward.threats.encrypted.messages import read_message

    _spare(out, classifier, request, keys)
    public = PublicKeys.load(keys)
    _write(out, inference.answer(Classifier.load(classifier), public, read_message(request)))


@encrypted.command(rich_help_panel=_OPERATOR)
def decrypt(
    answer: Annotated[Path, Argument(metavar="ANSWER", help="What `answer` wrote.")],
    keys: SecretKeys,
    out: LabelsOut,
) -> None:
    """Decrypt an answer into a label for each row."""
    from cellward.threats.encrypted import inference
    from cellward.threats.encrypted.keys import SecretKey
    from cellward.threats.encrypted.messages import read_message

    _spare(out, answer, keys)
    inference.decrypt(SecretKey.load(keys), read_message(answer)).write(out)


@encrypted.command(rich_help_panel=_PROVIDER)
def serve(
    classifier: ClassifierFolder,
    token_file: Annotated[Path, Option(metavar="FILE", help="Made if it does not exist.")],
    listen: Annotated[str, Option(metavar="HOST:PORT")] = "127.0.0.1:8750",
    certificate: Pem = None,
    key: Pem = None,
    authority: Pem = None,
) -> None:
    """Answer requests over HTTP until interrupted."""
    from cellward.alerts.settings import ApiSettings
    from cellward.privacy.secret import own_secret
    from cellward.threats.classifier import Classifier
    from cellward.threats.encrypted.server import providing

    tls = {"certificate": certificate, "key": key, "authority": authority}
    settings = ApiSettings.checked(address=listen, **tls)
    with providing(Classifier.load(classifier), settings, own_secret(token_file)):
        typer.echo(f"Answering on {listen}.")
        threading.Event().wait()


@encrypted.command(rich_help_panel=_OPERATOR)
def ask(
    provider: Annotated[str, Argument(metavar="URL", help="Where `serve` listens.")],
    table: TableFile,
    token_file: Annotated[Path, Option(metavar="FILE", help="Holds the provider's token.")],
    out: LabelsOut,
    clip: Clip = False,
    certificate: Pem = None,
    key: Pem = None,
    authority: Pem = None,
) -> None:
    """Make keys, encrypt a table, have a provider answer, and decrypt."""
    from cellward.threats.encrypted.client import RemoteClassifier
    from cellward.threats.settings import ThreatSettings

    tls = {"certificate": certificate, "key": key, "authority": authority}
    _spare(out, table, token_file, *filter(None, tls.values()))
    remote = RemoteClassifier(
        ThreatSettings.checked(provider=provider, token_file=token_file, timeout_seconds=900, **tls)
    )
    remote.classify(noted_table(table, remote.card.features).values, clip=clip).write(out)


@encrypted.command(rich_help_panel=_OPERATOR)
def start(
    table: TableFile,
    keys: SecretKeys,
    out: Annotated[Path, Option(metavar="TRAINING", help="The folder to write.")],
    label: LabelColumn = "label",
    features: Features = None,
) -> None:
    """Encrypt a table with two labels, and first weights, for training."""
    from cellward.threats.encrypted import learning
    from cellward.threats.encrypted.keys import SecretKey

    with whole_folder(out, private=True) as draft:
        key = SecretKey.load(keys)
        notes, rows, weights = learning.start(key, noted_table(table, names(features), label))
        for name, content in {"notes": notes.pack([]), "rows": rows, "weights": weights}.items():
            (draft / name).write_bytes(content)
    typer.echo(f"Hand over {out / 'rows'} and {out / 'weights'}; keep {out / 'notes'}.")


@encrypted.command(rich_help_panel=_PROVIDER)
def step(
    rows: Annotated[Path, Argument(metavar="ROWS", help="What `start` wrote.")],
    weights: Annotated[Path, Argument(metavar="WEIGHTS", help="From `start` or `refresh`.")],
    keys: PublicKeysFile,
    out: Out,
) -> None:
    """Train encrypted weights for one epoch on encrypted rows."""
    from cellward.threats.encrypted.keys import PublicKeys
    from cellward.threats.encrypted.learning import Trainer
    from cellward.threats.encrypted.messages import read_message

    _spare(out, rows, weights, keys)
    _write(out, Trainer(PublicKeys.load(keys), read_message(rows)).step(read_message(weights)))


@encrypted.command(rich_help_panel=_OPERATOR)
def refresh(
    training: Annotated[Path, Argument(metavar="TRAINING", help="The folder of `start`.")],
    stepped: Annotated[Path, Argument(metavar="STEPPED", help="What `step` wrote.")],
    keys: SecretKeys,
) -> None:
    """Renew TRAINING/weights for the next step, and write TRAINING/classifier."""
    from cellward.threats.encrypted import learning
    from cellward.threats.encrypted.keys import SecretKey
    from cellward.threats.encrypted.messages import read_message

    notes, _ = learning.Notes.unpack(read_message(training / "notes"))
    fresh, classifier, steps = learning.refresh(SecretKey.load(keys), notes, read_message(stepped))
    classifier.save(training / "classifier")
    _write(training / "weights", fresh)
    typer.echo(f"{training / 'classifier'} has had {steps} epoch(s).")


def _spare(out: Path, *inputs: Path) -> None:
    """Stop before `out` replaces an input, or a key or weights in an input folder."""
    from cellward.studies.data import refuse_to_overwrite

    kept = ("*.key", "*.keys", "classifier.*")
    inner = [path for one in inputs for pattern in kept for path in one.glob(pattern)]
    refuse_to_overwrite([*inputs, *inner], out)


def _write(out: Path, message: bytes) -> None:
    with whole_file(out) as draft:
        draft.write_bytes(message)
