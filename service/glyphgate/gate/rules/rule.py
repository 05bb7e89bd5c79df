"""One rule, with its phrases folded as the texts will be."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from glyphgate.gate.editable import MAX_PHRASE, quoted
from glyphgate.gate.rules.folding import fold
from glyphgate.gate.rules.pattern_syntax import translated
from glyphgate.gate.rules.patterns import check_pattern
from glyphgate.gate.rules.spelling import Style


def _checked_phrase(phrase: str, info: ValidationInfo) -> str:
    phrase = fold(phrase.strip("\t"), info.data["simplified"]).strip("\n")
    if not phrase.strip() or len(phrase) > MAX_PHRASE:
        raise ValueError(f"a phrase has 1 to {MAX_PHRASE} visible characters")
    return phrase


def _checked_pattern(pattern: str, info: ValidationInfo) -> str:
    check_pattern(translated(pattern, info.data["simplified"]), pattern)
    return pattern


_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Phrases = Annotated[list[Annotated[str, AfterValidator(_checked_phrase)]], _OneOrMany]
_Patterns = Annotated[list[Annotated[str, AfterValidator(_checked_pattern)]], _OneOrMany]
_Names = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]+$")]], _OneOrMany]


class Rule(BaseModel):
    """Matches where each of `any`, `all` and `regex` that it has holds, and no `unless` does."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    simplified: bool = True
    """Whether traditional characters are read as simplified ones. Only version 1 sets it."""
    id: str = Field(min_length=1, max_length=MAX_PHRASE)
    label: str
    any: _Phrases = []
    any_file: _Names = []
    listed: list[str] = []
    """The phrases of those files, which count as more of `any`."""
    all: _Phrases = []
    regex: _Patterns = []
    unless: _Phrases = []
    but: _Phrases = Field(default=[], alias="except")
    homophones: bool = False
    gaps: bool = False
    repeats: bool = False
    near_sounds: bool = False
    pinyin: bool = False
    numerals: bool = False
    whole_words: bool = True
    priority: int = 0
    always: bool = False
    review: bool = False

    @property
    def style(self) -> Style:
        return Style(*(getattr(self, key) for key in Style._fields))

    @property
    def widening_keys(self) -> list[str]:
        return [*self.style.keys_on, *["numerals"] * self.numerals]

    @model_validator(mode="after")
    def _can_match(self) -> "Rule":
        if not (self.any or self.any_file or self.all or self.regex):
            raise ValueError("it has nothing to match; give it any, all or regex")
        exceptions = [] if any(self.style._replace(gaps=False)) else self.but
        for key, vetoes in ("unless", self.unless), ("except", exceptions):
            for veto in vetoes:
                for phrase in self.any + self.all:
                    if self._is_within(veto, phrase):
                        raise ValueError(f"{key} {quoted(veto)} rules out its own {quoted(phrase)}")
        return self

    def _is_within(self, veto: str, phrase: str) -> bool:
        may_cut_a_word = self.whole_words and (veto[0].isascii() or veto[-1].isascii())
        return veto == phrase if may_cut_a_word else veto in phrase
