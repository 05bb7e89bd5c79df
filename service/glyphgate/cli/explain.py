"""`glyphgate explain`"""

from typing import Annotated

import typer

from glyphgate.cli.file_options import also_read
from glyphgate.cli.model_options import USUAL_SETTINGS, Aggregation, AsJson, Html, Model, runs_model
from glyphgate.settings import Settings


@runs_model("gate", "corrections", *USUAL_SETTINGS)
def explain(
    text: Annotated[str, typer.Argument(help="The text to classify.")],
    as_json: AsJson = False,
    html: Html = None,
    model: Model = None,
    aggregation: Aggregation = "",
    *,
    settings: Settings,
) -> None:
    """Show why a text got its label: the characters, the heads, the matches and the gate."""
    from glyphgate.classifier import Classifier
    from glyphgate.files.output import check_target
    from glyphgate.report.answers import answer_fields
    from glyphgate.report.explanation import STEP_NAMES, Story, print_explanation
    from glyphgate.report.page import write_page
    from glyphgate.report.terminal import console, print_json

    if html:
        check_target(html, also_read(settings, bundles=[model]))
    with Classifier.open(model, settings) as classifier:
        story = Story(text, classifier.explain(text, aggregation))
    if html:  # first, since a reader such as `head` may cut the printing short
        write_page(html, "explanation.html", story=story, steps=STEP_NAMES)
    if as_json:
        print_json(answer_fields(story.found))
    else:
        print_explanation(story, console())
