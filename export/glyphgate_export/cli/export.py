"""`glyphgate export`"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import reads_files
from glyphgate.errors import BundleError, SettingsError
from glyphgate.files import FileOptions, RowFormat, read_examples
from glyphgate.files.examples import format_of, read_texts, split_dev
from glyphgate.text.normalize import Normalization
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.cli.gate_options import (
    AcceptWithoutPromise,
    ExpertShare,
    RequirePromise,
    TargetErrors,
    TopK,
)
from glyphgate_export.cli.normalization_option import normalization_option

_BARE = "For a bare state_dict"


@reads_files
def export(
    source: Annotated[
        Path,
        typer.Argument(
            help="The folder that train wrote, a bundle, a transformers classifier's folder or "
            "OWNER/NAME on the hub, or a state_dict file."
        ),
    ],
    dev: Annotated[Path, typer.Option(help="Labelled rows that the model was not trained on.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    target_error: TargetErrors = None,
    top_k: TopK = None,
    require_promise: RequirePromise = False,
    accept_without_promise: AcceptWithoutPromise = False,
    expert: Annotated[
        Path | None,
        typer.Option(
            help="A larger model, of any kind that SOURCE can be, for the doubtful texts."
        ),
    ] = None,
    expert_share: ExpertShare = None,
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(
            help="Texts like your traffic, which help to fit the early exits; repeatable."
        ),
    ] = None,
    no_expert: Annotated[
        bool, typer.Option("--no-expert", help="Drop the expert that SOURCE has.")
    ] = False,
    name: Annotated[
        str | None,
        typer.Option(help="What callers call the model; by default the name of --out."),
    ] = None,
    aggregation: Annotated[
        str | None, typer.Option(help="How windows merge by default: mean or any:LABEL.")
    ] = None,
    lexicon: Annotated[Path | None, typer.Option(help="In place of SOURCE's lexicon.")] = None,
    rules: Annotated[Path | None, typer.Option(help="Rules to ship in the bundle.")] = None,
    notes: Annotated[
        Path | None, typer.Option(help="Markdown for the model card, such as sources and terms.")
    ] = None,
    max_length: Annotated[
        int | None,
        typer.Option(help="Another window: longer for our encoder, shorter for a pretrained one."),
    ] = None,
    normalization: Annotated[int | None, normalization_option("SOURCE's")] = None,
    vocabulary: Annotated[
        Path | None, typer.Option(help="Its characters in id order.", rich_help_panel=_BARE)
    ] = None,
    labels: Annotated[
        str | None, typer.Option(help="The labels in order, with commas, where SOURCE names none.")
    ] = None,
    multi_label: Annotated[
        bool,
        typer.Option(
            "--multi-label",
            help="SOURCE was trained with a sigmoid, and its config has no problem_type.",
        ),
    ] = False,
    encoder: Annotated[
        str, typer.Option(help='Its options, such as {"positions": "rope"}.', rich_help_panel=_BARE)
    ] = "{}",
    *,
    reading: FileOptions,
) -> None:
    """Make a bundle to serve: check it against PyTorch, then fit its exits and its gate."""
    targets = Targets.parse(target_error) if target_error else None
    if expert and no_expert:
        raise SettingsError("give --expert or --no-expert, not both")
    from glyphgate.bundle.fingerprints import beside, fingerprint, read_fingerprints
    from glyphgate.bundle.loading import (
        EXPERT_FOLDER,
        LEXICON_FILE,
        MANIFEST_FILE,
        RULES_FILE,
        read_manifest,
    )
    from glyphgate_export.exporting import sources
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle

    names = [label.strip() for label in labels.split(",")] if labels else None
    if vocabulary and names:
        checkpoint = sources.load_state_dict(source, vocabulary, names, _json_object(encoder))
        model = sources.encoder_source(checkpoint, max_length)
    else:
        model = sources.open_source(
            source,
            names,
            max_length,
            lambda: {label for row in read_examples([dev], reading) for label in row.labels},
            multi_label,
        )
    reading = reading.like(RowFormat.recorded_in(model.training))
    if multi_label and not model.task.multi_label:
        raise SettingsError(f"--multi-label: {source} says that it gives each text one label")
    if normalization:
        model.tokenizer.normalization = Normalization(normalization)
    if model.task.labels[0] == "LABEL_0":
        _report(f"{source} gives its labels no names; --labels does, in the order of its outputs")
    if notes:
        model.training["notes"] = _read_notes(notes)
    if (source / MANIFEST_FILE).exists():
        earlier = read_manifest(source)
        aggregation = aggregation or earlier.windows.aggregation
        kept = Targets.of(earlier.gate)
        targets = (targets or kept).with_top_k(kept.top_k)
        if expert_share is None:
            expert_share = earlier.gate.escalation.share
        if earlier.expert and not (expert or no_expert):
            expert = source / EXPERT_FOLDER
    learnt = read_fingerprints(source)
    if lexicon:
        learnt |= read_fingerprints(lexicon.parent, beside(lexicon))
        if lexicon.name == LEXICON_FILE:  # perhaps that of another model's folder
            learnt |= read_fingerprints(lexicon.parent)
    if not read_fingerprints(source):
        _report(
            f"{source} does not say which rows it learnt from; the promise holds only if "
            "--dev has none of them"
        )
    with suppress(BundleError):  # callers know the bundle that is replaced by its name
        name = name or read_manifest(out).name
    options = ExportOptions(
        name=name or out.resolve().name,
        targets=(targets or Targets()).with_top_k(top_k),
        aggregation=aggregation or "mean",
        lexicon=lexicon or _first_existing(source / LEXICON_FILE),
        rules=rules or _first_existing(out / RULES_FILE, source / RULES_FILE),
        expert=expert,
        expert_share=expert_share,
        unlabelled=[
            text
            for text in read_texts(unlabelled or (), reading)
            if fingerprint(text) not in learnt
        ],
        learnt=learnt,
        require_promise=require_promise,
        accept_without_promise=accept_without_promise,
    )
    if not options.lexicon:
        _report("no lexicon, so the gate has less to go on; `glyphgate lexicon` learns one")
    rows, rest = split_dev(read_examples([dev], reading, model.task.labels, model.task.multi_label))
    model.training = model.training | format_of(rows).as_record()
    if rest:
        _report(
            f"{dev}: takes the {len(rows):,} dev rows; the other {len(rest):,} are no uniform "
            "sample, so give those to train or fit"
        )
    manifest = export_bundle(model, rows, out, options, _report)
    advice = f" Serve it with: glyphgate serve --model {out}" * manifest.gate.is_open
    print(f"{manifest.gate.promise}\nWrote {out}.{advice}")


def _report(step: str) -> None:
    print(step, file=sys.stderr)


def _first_existing(*paths: Path) -> Path | None:
    return next((path for path in paths if path.exists()), None)


def _read_notes(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def _json_object(text: str) -> dict[str, object]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise SettingsError(f"--encoder: not a JSON object ({error})") from error
