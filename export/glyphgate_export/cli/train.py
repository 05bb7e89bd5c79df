"""`glyphgate train`"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from glyphgate.cli.file_options import reads_files
from glyphgate.errors import SettingsError
from glyphgate.files import FileOptions, RowFormat, read_examples, read_texts
from glyphgate.files.examples import format_of
from glyphgate.text.display import excerpt
from glyphgate_export.cli.gate_options import MultiLabel
from glyphgate_export.cli.normalization_option import normalization_option
from glyphgate_export.model.config import EncoderConfig
from glyphgate_export.training.options import (
    DEFAULT_PRESET,
    DEFAULT_START,
    FINE_TUNING,
    PEAK_RATES,
    TrainingOptions,
)

_BY_ROWS = "by the rows and the device"


def _panel(title: str) -> Any:
    """A flag that is not given is None, and the default is looked up only to be shown."""

    def flag(text: str, *names: str, of: str = "", **more: Any) -> Any:
        if of:
            shown = (EncoderConfig.model_fields | TrainingOptions.model_fields)[of].default
            other = f", or {FINE_TUNING[of]} with --from" if of in FINE_TUNING else ""
            more["show_default"] = f"{shown}{other}"
        return typer.Option(*names, help=text, rich_help_panel=title, **more)

    return flag


_start, _learning = _panel("Starting from a trained model"), _panel("Learning")
_encoder, _machine = _panel("Encoder"), _panel("Machine")
_RATES = [*PEAK_RATES.items(), ("--from", FINE_TUNING["learning_rate"])]


@reads_files
def train(
    data: Annotated[list[Path], typer.Argument(help="Labelled files.")],
    out: Annotated[Path, typer.Option(help="Folder for the checkpoint, lexicon and log.")],
    dev: Annotated[
        Path | None, typer.Option(help="Labelled file that picks the best checkpoint.")
    ] = None,
    dev_share: Annotated[
        float | None,
        typer.Option(help="Share held out without --dev.", show_default="enough for a promise"),
    ] = None,
    init: Annotated[Path | None, _start("A bundle or training folder of our encoder.")] = None,
    source: Annotated[
        str | None,
        _start(f"A pretrained model's folder or name, such as {DEFAULT_START}.", "--from"),
    ] = None,
    freeze: Annotated[bool, _start("Fit only the pretrained model's head.", "--freeze")] = False,
    tune_blocks: Annotated[
        int | None, _start("How many of its last blocks learn.", show_default="by the device")
    ] = None,
    teacher: Annotated[
        Path | None,
        _start("A model that labels --unlabelled; any SOURCE that export takes."),
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, _start("A file of texts for --teacher; repeatable.")
    ] = None,
    multi_label: MultiLabel = False,
    preset: Annotated[
        str | None, _encoder("base, small or tiny.", show_default=DEFAULT_PRESET)
    ] = None,
    blocks: Annotated[
        int | None, _encoder("Depth. With --from, the blocks to keep; by default all.", of="blocks")
    ] = None,
    max_length: Annotated[int | None, _encoder("Tokens in a window.", of="max_length")] = None,
    positions: Annotated[
        str | None, _encoder("sinusoidal, learnt, rope or alibi.", of="positions")
    ] = None,
    attention_temperature: Annotated[
        float | None, _encoder("Divides the attention scores.", of="attention_temperature")
    ] = None,
    attention_window: Annotated[
        int | None, _encoder("Characters seen to each side.", show_default="all")
    ] = None,
    dropout: Annotated[float | None, _encoder("Dropout rate.", of="dropout")] = None,
    epochs: Annotated[int | None, _learning("Passes over the rows.", show_default=_BY_ROWS)] = None,
    steps: Annotated[int | None, _learning("Updates to make, in place of --epochs.")] = None,
    batch_size: Annotated[int | None, _learning("Rows in each update.", of="batch_size")] = None,
    learning_rate: Annotated[
        float | None,
        _learning("Peak rate.", show_default=", ".join(f"{k} {v:g}" for k, v in _RATES)),
    ] = None,
    augment: Annotated[
        float | None, _learning("Share of rows that get homophone swaps.", of="augment")
    ] = None,
    normalization: Annotated[
        int | None, normalization_option("2, or that of --init", "Learning")
    ] = None,
    deep_share: Annotated[
        float | None,
        _learning("Share of batches that run every block, not just the first.", of="deep_share"),
    ] = None,
    balance: Annotated[
        bool | None, _learning("Weigh rare labels as much as common ones.", "--balance")
    ] = None,
    class_weight: Annotated[
        list[str] | None, _learning("Weigh a label's rows; repeatable.", metavar="LABEL=WEIGHT")
    ] = None,
    guidance: Annotated[
        bool | None, _learning("Draw each head toward a pattern.", "--guidance")
    ] = None,
    stall_boosts: Annotated[
        int | None,
        _learning(
            "How often a stalled embedding may raise the rate by a fifth.", of="stall_boosts"
        ),
    ] = None,
    seed: Annotated[int | None, _learning("Decides every random choice.", of="seed")] = None,
    device: Annotated[str | None, _machine("auto, cpu or cuda.", of="device")] = None,
    mixed_precision: Annotated[
        bool | None, _machine("Use 16 bits where the hardware has them.", of="mixed_precision")
    ] = None,
    accumulate: Annotated[
        int | None, _machine("Split each batch into this many micro-batches.", of="accumulate")
    ] = None,
    memory_limit: Annotated[
        str | None, _machine("Micro-batches shrink above 80% of this, such as 4GiB.")
    ] = None,
    *,
    reading: FileOptions,
) -> None:
    """Train a model on labelled files. Repeat the command to resume a run that was killed."""
    given = {name: value for name, value in locals().items() if value is not None}
    del given["multi_label"]  # the rows carry it
    if bool(teacher) != bool(unlabelled):
        raise SettingsError("--teacher labels the texts of --unlabelled; give both, or neither")
    if init and source:
        raise SettingsError("--init and --from both name the model to start from; give one")
    if freeze and (other := {"tune_blocks", "epochs", "steps", "learning_rate"} & set(given)):
        raise SettingsError(
            f"--freeze makes no updates; leave out --{min(other).replace('_', '-')}"
        )
    options = TrainingOptions.model_validate(
        {name: given[name] for name in TrainingOptions.model_fields if name in given}
        | {"encoder": {name: given[name] for name in EncoderConfig.model_fields if name in given}}
        | {"class_weights": dict(map(_split_weight, class_weight or []))}
        | ({"tune_blocks": 0} if freeze else {})
    )
    from glyphgate_export.training.data.corpus import gather, listed, task_of
    from glyphgate_export.training.progress import Display

    start, display = None, Display()
    if init:
        from glyphgate_export.exporting.sources import load_source

        start = load_source(init)
        multi_label |= start.task.multi_label
        reading = reading.like(RowFormat.recorded_in(start.training))
    rows = read_examples(data, reading, start.labels if start else (), multi_label or None)
    task, reading = task_of(rows), reading.like(format_of(rows))
    dev_rows = read_examples([dev], reading, task.labels, task.multi_label) if dev else None
    texts = read_texts(unlabelled or [], reading)
    learnt = [Path(model) for model in (init, source, teacher) if model]
    corpus = gather(rows, dev_rows, learnt, display, dev_share, options.seed)
    if start and (lost := [label for label in start.labels if label not in corpus.labels]):
        display.warn(
            f"these rows lack labels of {init}, so the new model drops them: {listed(lost)}. To "
            "keep them, train on the old rows too. `glyphgate compare` shows what changes"
        )

    # Only now, so that a refusal of the files does not wait for torch.
    from glyphgate_export.training.folder import HELD_OUT_FILE, RunFolder
    from glyphgate_export.training.teaching import taught_by
    from glyphgate_export.training.trainer import train_model

    folder = RunFolder(out)
    if teacher:
        corpus = taught_by(teacher, corpus, texts, out, display)
    training = train_model(corpus, folder, options, display, start or source)
    *_, accuracy = training["dev_accuracy"].values()
    kept = f"the checkpoint of step {training['step']:,}" if training["step"] else "the head"
    print(f"Kept {kept}, at {accuracy:.2%} on dev. Next:")
    flags = ["--dev", out / HELD_OUT_FILE, "--out", out / "bundle", "--name", out.resolve().name]
    print("  glyphgate export", shlex.join(map(str, [out, *flags])))


def _split_weight(given: str) -> tuple[str, str]:
    label, equals, weight = given.rpartition("=")
    if not equals:
        raise SettingsError(f"--class-weight {excerpt(given)}: write LABEL=WEIGHT, such as spam=3")
    return label, weight
