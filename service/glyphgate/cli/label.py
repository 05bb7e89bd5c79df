"""`glyphgate label`"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from glyphgate.cli.file_options import also_read, reads_files
from glyphgate.cli.model_options import runs_model
from glyphgate.errors import SettingsError
from glyphgate.files import FileOptions
from glyphgate.settings import Settings


def _teacher_option(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, rich_help_panel="A chat model as the teacher", **more)


@reads_files
@runs_model("device", "threads")
def label(
    texts: Annotated[list[Path], typer.Argument(help="Data files of texts, such as logs.")],
    out: Annotated[Path, typer.Option(help="A .xlsx or .csv file, or .json for Label Studio.")],
    labels: Annotated[
        Path | None,
        typer.Option(
            help="The labels, one to a line, or a data file with label, description and examples.",
            show_default="those of --model",
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most texts to label.")] = 2000,
    dev_rows: Annotated[
        int | None,
        typer.Option(
            min=0, help="How many of them are a uniform sample.", show_default="a third, up to 500"
        ),
    ] = None,
    skip: Annotated[
        list[Path] | None,
        typer.Option(help="An earlier queue, whose texts are not chosen again; repeatable."),
    ] = None,
    multi_label: Annotated[
        bool, typer.Option("--multi-label", help="A text may have any number of labels.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Another seed draws another sample.")] = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Replace --out even if it holds labels.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(help="Choose the texts that this bundle doubts.", rich_help_panel="Model"),
    ] = None,
    llm: Annotated[
        str | None,
        _teacher_option(
            "The base URL of an OpenAI-compatible API, which is sent the chosen texts. The key "
            "comes from OPENAI_API_KEY.",
            metavar="URL",
        ),
    ] = None,
    llm_model: Annotated[str | None, _teacher_option("The model's name there.")] = None,
    llm_concurrency: Annotated[int, _teacher_option("Calls at a time.", min=1, max=256)] = 8,
    llm_timeout: Annotated[float, _teacher_option("Seconds for a whole reply.", min=0.1)] = 120,
    llm_max_tokens: Annotated[
        int, _teacher_option("The longest reply, with any reasoning.", min=1)
    ] = 2048,
    llm_extra: Annotated[
        str | None,
        _teacher_option(
            """Further fields of each request, such as '{"reasoning_effort": "none"}'.""",
            metavar="JSON",
        ),
    ] = None,
    *,
    settings: Settings,
    reading: FileOptions,
) -> None:
    """Choose texts from logs for people or a chat model to label, as a queue for `fit`."""
    from glyphgate.bundle.loading import read_manifest
    from glyphgate.files.output import check_target
    from glyphgate.files.table import listed
    from glyphgate.labelling.categories import Category, read_categories
    from glyphgate.labelling.earlier import keep_earlier
    from glyphgate.labelling.first_queue import choose
    from glyphgate.labelling.pool import stream_texts
    from glyphgate.labelling.prompt import Labels, Prompt
    from glyphgate.review.sheets import writer_for

    if bool(llm) != bool(llm_model):
        raise SettingsError("--llm and --llm-model go together; give both or neither")
    if dev_rows is not None and dev_rows > limit:
        raise SettingsError(f"--dev-rows are part of --limit, which is {limit:,}; raise that")
    if llm and llm_model:
        from glyphgate.labelling.chat import ChatApi, parse_extra
        from glyphgate.labelling.teacher import Teacher

        extra = parse_extra(llm_extra)
        api = ChatApi(llm, llm_model, llm_concurrency, llm_timeout, llm_max_tokens, extra)
    task = None
    if model:
        manifest = read_manifest(model)
        task, reading = manifest.task, reading.like(manifest)
    if labels:
        categories = read_categories(labels, reading.encoding)
    elif task:
        categories = {name: Category() for name in task.labels}
    else:
        raise SettingsError("give --labels a file with the labels' names, one to a line")
    multi_label |= bool(task and task.multi_label)
    inputs = [*texts, *(skip or []), *filter(None, [labels])]
    inputs += also_read(reading, settings, bundles=[model])
    write, kept = writer_for(out, inputs, force), out.with_suffix(".replies.jsonl")
    if llm:
        check_target(kept, inputs)

    print(f"The {len(categories):,} labels: {listed(list(categories))}", flush=True)
    earlier = list(stream_texts(skip or [], FileOptions()))
    queue = choose(stream_texts(texts, reading), limit, dev_rows, earlier, model, settings, seed)
    taught: list[Labels] = [None] * len(queue.texts)
    if llm:
        taught = Teacher(api, Prompt(categories, multi_label), kept).label(queue.texts)
    if not force and (copy := keep_earlier(out, dict(zip(queue.texts, taught, strict=True)))):
        print(f"The earlier queue has labels or notes that this one lacks, and is kept as {copy}.")
    write(queue.sheet(list(categories), multi_label, taught))

    print(f"Wrote {out}: {len(queue.texts):,} of {queue.rows_read:,} texts, without repeats.")
    if queue.dev:
        print(f"The first {len(queue.dev):,} are dev rows, a uniform sample for the promise.")
    if by_teacher := len(taught) - taught.count(None):
        print(f"The teacher labelled {by_teacher:,}.")
    if not by_teacher:
        print("Fill in the labels from the top.")
    elif queue.dev:
        print("Have a person fill in the label of each dev row, even where the teacher is right.")
    more = ["--replaces", model] if model else [f"--unlabelled={path}" for path in texts]
    command = "glyphgate", "fit", *(skip or []), out, *more, "--out", "FOLDER"
    print(f"Then run: {shlex.join(map(str, command))}")
