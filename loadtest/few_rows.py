"""Whether `fit`'s cross-validated promise holds, and how its share accepted grows week by week.

    python -m loadtest.few_rows splits intents/train.jsonl.gz intents/test.jsonl.gz --rows 1200
    python -m loadtest.few_rows weeks titles/dev.jsonl.gz --test titles/test.jsonl.gz

The pretrained model reads each row once. The head, the lexicon and the gate are then fitted as
`fit` does it, many times over, and judged on rows that played no part in that.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import binom

from glyphgate.files import Example, read_examples
from glyphgate.gate.decisions import Verdicts
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import LATEST, TextBatch
from glyphgate_export.calibration.bare import judge_opinions
from glyphgate_export.calibration.lexicon import learn_entries
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.fitting.cross_validation import CrossValidation, truth_of
from glyphgate_export.fitting.trial import Trial
from glyphgate_export.pretrained.characters import character_vectors
from glyphgate_export.pretrained.features import pools_for, read_features
from glyphgate_export.pretrained.kernel_head import solve_head
from glyphgate_export.pretrained.loading import load_encoder
from glyphgate_export.training.options import DEFAULT_START
from glyphgate_export.training.progress import Display

app = typer.Typer(add_completion=False, help=__doc__)
Kept = Annotated[Path, typer.Option(help="The file that keeps the rows' features between runs.")]


class Frozen:
    def __init__(self, rows: Sequence[Example], kept: Path) -> None:
        loaded, texts = load_encoder(DEFAULT_START, "ab"), [row.text for row in rows]
        pools = pools_for(DEFAULT_START, len(loaded.blocks))
        found = read_features(loaded, pools, texts, kept, Display())
        self._features = dict(zip(texts, found, strict=True))
        self.characters = character_vectors(loaded, LATEST)

    def features(self, rows: Sequence[Example]) -> np.ndarray:
        return np.stack([self._features[row.text] for row in rows])


class Model:
    """What a bundle of `fit` would answer, with no graph."""

    def __init__(
        self, frozen: Frozen, uniform: Sequence[Example], others: Sequence[Example] = ()
    ) -> None:
        validation = CrossValidation.of(uniform, others, lambda warning: None)
        assert validation
        rows, dev, task = validation.corpus.train, validation.corpus.dev, validation.corpus.task
        solved = solve_head(frozen.features(rows), truth_of(rows, task), validation.groups, task)
        own = validation.lexicon_opinions(frozen.characters)
        opinions = Opinions(own.lexicon, own.familiarity, solved.left_out[validation.checked])
        self._frozen, self._head, self.task = frozen, solved.head, task
        self._lexicon = Lexicon(learn_entries(rows, task, LATEST, frozen.characters), task)
        trial = Trial(solved, dev, opinions, self._lexicon)
        self._fit = trial.fit(trial.floors(Targets()))
        self.gate = self._fit.parameters(Targets())

    def answer(self, rows: Sequence[Example]) -> Verdicts:
        texts = [row.text for row in rows]
        found = self._lexicon.find(TextBatch(texts, LATEST).points)
        model = self._head.probabilities(self._head.scores(self._frozen.features(rows)))
        opinions = Opinions(found.scores, found.familiarity, model)
        return judge_opinions(self._fit, self.gate, texts, opinions)

    def judge(self, rows: Sequence[Example]) -> tuple[float, float, float, bool]:
        """Accuracy, the share accepted, its error, and whether that breaks the promise by more
        than chance explains one time in twenty."""
        answers = self.answer(rows)
        wrong = ~self.task.right(answers.labels, truth_of(rows, self.task))
        accepted, errors = answers.accepted.sum(), (wrong & answers.accepted).sum()
        is_broken = binom.sf(errors - 1, accepted, self.gate.promised_error or 1) < 0.05
        return 1 - wrong.mean(), accepted / len(rows), errors / max(accepted, 1), bool(is_broken)


def _shuffled(rows: Sequence[Example], seed: int) -> list[Example]:
    return [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]


@app.command()
def splits(
    files: list[Path], rows: int = 1500, draws: int = 20, kept: Kept = Path("features.safetensors")
) -> None:
    """Fits on some rows of the files, and tests on the rest."""
    pool = read_examples(files)
    frozen, outcomes = Frozen(pool, kept), []
    for draw in range(draws):
        drawn = _shuffled(pool, draw)
        model = Model(frozen, drawn[:rows])
        outcomes.append(
            (*model.judge(drawn[rows:]), model.gate.promised_error != Targets().overall)
        )
    accuracy, accepted, error, broken, weaker = np.array(outcomes, float).T
    print(
        f"accuracy {accuracy.mean():.1%}, accepted {accepted.mean():.1%} ({accepted.min():.0%} to "
        f"{accepted.max():.0%}), wrong among those {error.mean():.2%} (at most {error.max():.2%}); "
        f"of {draws} promises, {broken.sum():.0f} broken and {weaker.sum():.0f} weaker than asked"
    )


@app.command()
def weeks(
    files: list[Path],
    test: Annotated[Path, typer.Option()],
    rows: int = 1000,
    draws: int = 5,
    kept: Kept = Path("features.safetensors"),
) -> None:
    """Each of four weeks adds 250 uniform rows, and the 250 most doubtful of 500 others."""
    pool, tests = read_examples(files), read_examples([test])
    frozen, outcomes = Frozen([*pool, *tests], kept), []
    for draw in range(draws):
        drawn = _shuffled(pool, draw)
        uniform, doubtful = drawn[:rows], list[Example]()
        outcomes.append([(model := Model(frozen, uniform)).judge(tests)])
        for start in range(rows, rows + 3000, 750):
            traffic = drawn[start + 250 : start + 750]
            uniform += drawn[start : start + 250]
            doubtful += [traffic[at] for at in model.answer(traffic).gate_score.argsort()[:250]]
            outcomes[-1].append((model := Model(frozen, uniform, doubtful)).judge(tests))
    for week, (accuracy, accepted, error, _) in enumerate(np.mean(outcomes, axis=0)):
        print(f"week {week}: accuracy {accuracy:.1%}, accepted {accepted:.1%}, wrong {error:.2%}")


if __name__ == "__main__":
    app()
