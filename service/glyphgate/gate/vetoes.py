"""Reasons for review that no confidence overrides."""

from functools import cached_property

from glyphgate.gate.decisions import UNFAMILIAR, UNREADABLE
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.reading import Flags, Readings
from glyphgate.gate.scorers import EXPERT_RUNG, LEXICON_RUNG
from glyphgate.gate.scripts import Alphabet, Readability
from glyphgate.settings import GateMode
from glyphgate.text.ragged import Indexes


class Vetoes:
    """The attention gate has only the veto on unreadable text, and a gate that is off has none."""

    def __init__(self, parameters: GateParameters, lexicon: Lexicon, mode: GateMode) -> None:
        self.readability = Readability(parameters.scripts)
        self._lexicon, self._mode = lexicon, mode
        self._least_familiarity = parameters.familiarity_by_length()

    def readable(self, readings: Readings, rung: int) -> Flags:
        """The lexicon knows the characters of its phrases, and a model those of its tokens."""
        if rung == LEXICON_RUNG:
            return self._lexicons_alphabet.readable(readings.texts)
        assert readings.model
        if readings.expert and rung == EXPERT_RUNG:
            return readings.model.readable | readings.expert.readable
        return readings.model.readable

    def apply(self, readings: Readings, readable: Flags, reasons: Indexes) -> None:
        if self._mode == "calibrated":
            found = readings.phrases
            least = self._least_familiarity.take(found.lengths, mode="clip")
            reasons[found.familiarity < least] = UNFAMILIAR
            if len(readings.wordless):
                reasons[readings.wordless] = UNFAMILIAR
        if self._mode != "off":
            reasons[~readable] = UNREADABLE

    def may_lift(self, readings: Readings, reasons: Indexes) -> Flags:
        """False where the veto that `apply` gave would hold against the expert too.

        The expert may know characters that the model lacks, but no dev row vouches for its
        answers in another script.
        """
        lifts: Flags = reasons != UNFAMILIAR
        if (is_unreadable := reasons == UNREADABLE).any():
            lifts &= ~is_unreadable | self._whole_alphabet.readable(readings.texts)
        lifts[readings.wordless] = False
        return lifts

    @cached_property
    def _lexicons_alphabet(self) -> Alphabet:
        return self.readability.alphabet(self._lexicon.characters)

    @cached_property
    def _whole_alphabet(self) -> Alphabet:
        return self.readability.alphabet()
