import random

import pytest

from glyphgate.gate.rules.rule_set import RuleSet
from loadtest.rules.cloaking import Cloaker
from tests.gate.rules.written import rule

NEW = {"repeats": True, "near_sounds": True, "pinyin": True}


def shown(phrase, keys, text, **fields):
    """The evidence in a text, which must be the same alone and amid a batch."""
    rules = RuleSet([rule(version=3, any=phrase, **dict.fromkeys(keys.split(), True), **fields)])
    alone, amid = rules.fallback([text]).get(0), rules.fallback(["", "la", text, "", "ji"]).get(2)
    spans = [list(found[0].spans()) if found else [] for found in (alone, amid)]
    assert spans[0] == spans[1]
    return text[slice(*spans[0][0])] if spans[0] else None


@pytest.mark.parametrize(
    ("phrase", "keys", "marked"),
    [
        *(("spam", "", f"a <{text}>") for text in ("🆂🅿🅰🅼", "🅢🅟🅐🅜", "ꜱᴘᴀᴍ", "⒮⒫⒜⒨", "ˢᵖᵃᵐ")),
        *(("spam", "", f"<{text}>") for text in ("𝕾𝖕𝖆𝖒", "s̶p̶a̶m", "spàm")),
        ("spam", "", "Ⓜ️<spam>"),
        ("ⓢⓟⓐⓜ", "", "<spam>"),
        ("黑车", "", "<⿊⻋>"),
        ("一夜", "", "<㊀夜>"),
        ("110", "", "打<❶➀⓪>"),
        ("㊙", "", "<㊙>"),
        *(
            ("骗子", "gaps", f"<骗{emoji * 4}子>")
            for emoji in ("👨‍👩‍👧‍👦", "🤦🏽‍♂️", "🇨🇳", "#️⃣", "9⃣")
        ),
        *(("骗子", "gaps", f"<骗{emoji}子>") for emoji in ("Ⓜ️", "㊙️", "ℹ️", "🈲")),
        ("c++", "gaps", "<c👍🏻👍🏻👍🏻+🇨🇳🇨🇳🇨🇳+>"),
        ("假货", "gaps", "这是<假，货>！"),
        ("假货", "gaps", "这是<假.货>啊"),
        ("加微信", "gaps", "请<加，微，信>领取"),
        ("加微信", "repeats", "请<加加微微微信信>吧"),
        ("加微信", "repeats gaps", "<加.微.微.信>"),
        ("spam", "repeats", "<sspaaammm>!"),
        ("spam", "repeats pinyin", "<spaaam>"),
        ("casino", "repeats pinyin near_sounds gaps", "来<caa.siinnoo>玩"),
        ("代购app", "repeats pinyin homophones", "<代代购aappp>"),
        ("大猩猩人", "repeats", "<大大猩猩猩人>"),
        ("傻逼", "near_sounds repeats gaps", "傻......<撒逼>"),
        ("脑残", "near_sounds", "你个<老蚕>"),
        ("神经病", "near_sounds", "<森金宾>"),
        ("黑心店", "near_sounds", "这是<嗨心店>"),
        *(
            ("垃圾", "pinyin", f"真<{text}>啊")
            for text in ("LaJi", "la ji", "垃 ji", "lājī", "la1ji")
        ),
        ("垃圾", "pinyin gaps", "so <l a.j i>"),
        ("垃圾", "pinyin homophones", "<辣ji>"),
        ("垃圾", "pinyin repeats", "<lalalajiji>"),
        ("骗子", "pinyin near_sounds", "<pianzhi>"),
        ("银行", "pinyin", "<yinhang>"),
        ("恋爱", "pinyin", "<lianai>"),
        ("恋爱", "pinyin", "<lian'ai>"),
        *(("女拳", "pinyin", f"<{text}>") for text in ("nvquan", "nüquan", "nu拳")),
        ("加v信", "pinyin", "<jiavxin>"),
    ],
)
def test_a_cloaked_phrase_is_found_where_it_stands(phrase, keys, marked):
    text = marked.replace("<", "").replace(">", "")
    assert shown(phrase, keys, text) == marked[marked.index("<") + 1 : marked.index(">")]


@pytest.mark.parametrize(
    ("phrase", "keys", "text"),
    [
        ("㊙", "", "秘书"),
        ("1️⃣", "gaps", "1个"),
        ("骗子", "gaps", "骗1子"),
        ("骗子", "gaps", "骗" + "👍🏻" * 5 + "子"),
        ("骗子", "gaps", "骗" + "🇨🇳" * 5 + "子"),
        *(("假货", "gaps", f"明天放假{mark}货后天发") for mark in "，。！？；：、,"),
        ("假货", "gaps", "假，货到付款"),
        ("假货", "gaps near_sounds pinyin", "真jia，huo到付款"),
        *(("加微信", "gaps homophones", text) for text in ("加微微信", "加weixin", "加为性")),
        ("黑猩猩", "repeats", "黑黑猩"),
        ("ass", "repeats", "aas"),
        ("ass", "repeats pinyin", "aas"),
        ("110", "repeats", "1100"),
        ("垃圾", "repeats", "辣辣鸡"),
        ("垃圾", "pinyin", "辣ji"),
        ("垃圾", "pinyin", "la\nji"),
        ("骗子", "pinyin", "pianzhi"),
        ("你妈", "pinyin", "animal or animate"),
        ("c++", "gaps repeats", "ccc"),
        ("猪", "near_sounds", "租"),
        ("奴隶", "near_sounds", "我们要努力工作"),
        ("僵尸", "near_sounds", "这件事很重要"),
    ],
)
def test_other_text_is_left_alone(phrase, keys, text):
    assert shown(phrase, keys, text) is None


@pytest.mark.parametrize("gap", ["，", " ", ".", "😡"])
@pytest.mark.parametrize("veto", ["except", "unless"])
def test_gaps_do_not_widen_a_veto(veto, gap):
    assert shown("脑残", "gaps", f"没电{gap}脑残", **{veto: "电脑残"}) == "脑残"
    assert shown("脑残", "gaps", "电脑残了", **{veto: "电脑残"}) is None


def test_an_exception_spares_a_cloak():
    assert shown("god", "repeats", "good", **{"except": "good"}) is None
    assert shown("god", "repeats", "good goood", **{"except": "good"}) == "goood"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [(r"\d{3}", "1️⃣②𝟑", "1️⃣②"), ("[ⓐ-ⓩ]", "ⓢ", "s"), (r"[\x{2460}-\x{2468}]", "①", "1")],
)
def test_a_pattern_sees_styled_characters_both_ways(version, pattern, hit, miss):
    assert list(RuleSet([rule(regex=pattern, version=version)]).fallback([hit, miss])) == [0]


def test_the_first_rule_wins_whichever_reading_it_needs():
    rules = RuleSet([rule("first", any="spam"), rule("second", any="骗子")])
    assert [match.rule.id for match in rules.fallback(["骗子ⓢⓟⓐⓜ"])[0]] == ["first"]


@pytest.mark.parametrize("way", ["repeats", "pinyin", "some pinyin", "emoji gaps"])
def test_every_cloak_that_keeps_the_sounds_is_found(way):
    words = ["骗子", "神经病", "黑猩猩", "女流氓", "白眼狼", "笨蛋", "西安人", "小儿科"]
    cloaks = list(map(Cloaker([]).ways[way], words * 20))
    found = RuleSet([rule(version=3, any=words, gaps=True, **NEW)]).fallback(cloaks)
    assert [text for row, text in enumerate(cloaks) if row not in found] == []


@pytest.mark.parametrize("seed", range(4))
def test_a_new_key_loses_no_match_and_no_text_reaches_into_the_next(seed):
    rng, keys = random.Random(seed), {"gaps": seed % 2 == 0, "homophones": seed < 2}
    parts = [*"垃垃圾圾辣鸡嗨黑店a1 ，.\n\u200b⼾ⓐ", "la", "ji", "hei", "👍🏻", "1️⃣"]
    texts = ["".join(rng.choices(parts, k=rng.randint(0, 10))) for _ in range(300)]
    phrases = ["垃圾", "黑店", "鸡鸡", "la 圾", "店.a"]
    narrow = RuleSet([rule(version=3, any=phrases, **keys)]).fallback(texts)
    wide = RuleSet([rule(version=3, any=phrases, **keys, **NEW)])
    batch = {row: list(match.spans()) for row, [match] in wide.fallback(texts).items()}
    alone = {row: list(one.spans()) for row, text in enumerate(texts) for one in wide.matches(text)}
    assert batch == alone and set(narrow) < set(batch)
    assert all(0 <= a < b <= len(texts[row]) for row, spans in batch.items() for a, b in spans)


@pytest.mark.parametrize("cloak", ["黑心店", "嗨心店", "黑.xin心店", "⿊心店"])
def test_a_long_text_is_searched_to_its_end_and_across_its_pieces(cloak):
    fields = {"any": "黑心店", "except": "不黑", "gaps": True, **NEW}
    rules = RuleSet([rule(version=3, **fields), rule("idle", version=3, any="骗子", **NEW)])
    before = [("不黑心店" + "天气很好" * 500)[:size] for size in range(1996, 2002)]
    found = rules.fallback([*(text + cloak for text in before), "好" * 3000, ""], None)
    spans = [next(match.spans()) for [match] in found.values()]
    assert spans == [(len(text), len(text + cloak)) for text in before]
