"""CI runs these on the tokenizers library before version 1.0, and on its newest."""

import json
import pickle

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.text import alignment
from glyphgate.text.normalize import TextBatch
from glyphgate.text.subwords import Subwords
from glyphgate.text.tokenizer import SpecialTokens

ADDED = ["[UNK]", "[MASK]"]
WORDS = ["今", "天", "雨", ",", "#", "e", "l", "o", "hello", "café", "cafe"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
SENTENCEPIECE = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, METASPACE]}


def wordpiece(lowercase):
    vocabulary = [*ADDED, *WORDS, "##e", "##l", "##o", "##world"]
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    return {
        "normalizer": {"type": "BertNormalizer", "lowercase": lowercase, **normalizer},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": {piece: token for token, piece in enumerate(vocabulary)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 12,
        },
    }


def unigram(byte_fallback):
    vocabulary = [*ADDED, *WORDS, "▁", "▁hello", "今天", ".", *BYTES * byte_fallback, "h"]
    model = {"vocab": [(piece, -1.0) for piece in vocabulary], "byte_fallback": byte_fallback}
    return {
        "normalizer": {"type": "NFKC"},
        "pre_tokenizer": SENTENCEPIECE,
        "model": {"type": "Unigram", "unk_id": 0, **model},
    }


KINDS = {
    "cased": wordpiece(False),
    "uncased": wordpiece(True),
    "unigram": unigram(False),
    "bytes": unigram(True),
}


def definition(kind, **more):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": n, "content": text, "special": True, **flags} for n, text in enumerate(ADDED)]
    return json.dumps({"version": "1.0", "added_tokens": added, **KINDS[kind], **more})


def subwords(kind, **more):
    return Subwords(definition(kind, **more).encode(), SpecialTokens((), (), unknown=0))


def tokenize(tokenizer, *texts):
    return tokenizer.tokenize(TextBatch(texts, tokenizer.normalization))


TOKENIZERS = {kind: subwords(kind) for kind in KINDS}
AWKWARD = st.lists(st.sampled_from([*"今天雨雪 ,#eloQ😀…ｅ\n\u200b\x00", "hello", *ADDED])).map(
    "".join
)


@pytest.mark.parametrize(
    ("kind", "text", "spans", "ids"),
    [
        ("cased", "今天 helloworld", "今|天|hello|world", [2, 3, 10, 16]),
        ("cased", "iPhone o,QQ😀雪雪 e", "iPhone|o|,|QQ😀|雪|雪|e", [0, 9, 5, 0, 0, 0, 7]),
        ("cased", "e" * 13 + " e", "e" * 13 + "|e", [0, 7]),
        ("cased", "Q[MASK][UNK]#e", "Q|[MASK]|[UNK]|#|e", [0, 1, 0, 6, 7]),
        ("uncased", "HEL\u200bLO\x00 CAFÉ", "HEL\u200bLO|CAFÉ", [10, 12]),
        ("unigram", "今天雪😀 hello", "|今天|雪😀|hello", [13, 15, 0, 14]),
        ("unigram", "cafe\u0301ｅ…", "|cafe\u0301|ｅ|||…", [13, 11, 7, 16, 16, 16]),
        ("bytes", "雪雨", "|||雪|雨", [13, 250, 172, 187, 4]),
    ],
)
def test_each_token_lies_on_its_own_characters(kind, text, spans, ids):
    tokens = tokenize(pickle.loads(pickle.dumps(TOKENIZERS[kind])), text)
    pieces = [text[begin:end] for begin, end in zip(tokens.begins, tokens.ends, strict=True)]
    assert ("|".join(pieces), tokens.ids.values.tolist()) == (spans, ids)


@pytest.mark.skipif(hasattr(tokenizers.Tokenizer, "compile"), reason="it gives no offsets")
@given(st.sampled_from(["cased", "uncased", "unigram"]), AWKWARD)
def test_tokens_begin_where_the_library_says(kind, text):
    expected = tokenizers.Tokenizer.from_str(definition(kind)).encode(text)
    tokens = tokenize(TOKENIZERS[kind], text)
    assert tokens.ids.values.tolist() == expected.ids
    assert tokens.begins.tolist() == [begin for begin, _ in expected.offsets]


@given(st.sampled_from(list(KINDS)), st.lists(AWKWARD | st.text(), min_size=1, max_size=3))
def test_tokens_stay_in_order_and_in_their_own_text(kind, texts):
    tokens, start = tokenize(TOKENIZERS[kind], *texts), 0
    for row, text in enumerate(texts):
        own, alone = slice(*tokens.ids.starts[row : row + 2]), tokenize(TOKENIZERS[kind], text)
        assert (tokens.begins[own] - start).tolist() == alone.begins.tolist()
        edges = [0, *(e for span in zip(alone.begins, alone.ends, strict=True) for e in span)]
        assert edges == sorted(edges) and edges[-1] <= len(text)
        start += len(text)


def test_stored_padding_and_truncation_are_ignored():
    truncation = {"max_length": 2, "stride": 0, "strategy": "LongestFirst", "direction": "Right"}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 1, "pad_type_id": 0, "pad_token": "[MASK]"}
    tokenizer = subwords("cased", truncation=truncation, padding=padding)
    assert tokenize(tokenizer, "今天雨", "雨").ids.values.tolist() == [2, 3, 4, 4]


def test_the_memory_for_characters_is_bounded(monkeypatch):
    monkeypatch.setattr(alignment, "_REMEMBERED", 8)
    tokenizer, text = subwords("cased"), "".join(map(chr, range(0x4E00, 0x4E40)))
    assert tokenize(tokenizer, text).begins.tolist() == list(range(len(text)))
    assert len(tokenizer._aligner._characters) <= 8
