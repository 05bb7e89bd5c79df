"""What the load tests send: made-up reviews, or the user's own texts."""

import random
from collections.abc import Sequence
from typing import NamedTuple

EXAMPLE_MODEL = "reviews"

CLAUSES = {
    "positive": (
        "房间干净又宽敞，住得非常舒服",
        "前台的服务热情周到，值得表扬",
        "早餐很丰盛，味道也很好",
        "物流特别快，包装也很用心",
        "质量很好，做工精致，非常满意",
        "价格实惠，性价比很高",
        "屏幕清晰，运行流畅，很喜欢",
        "这本书写得真好，强烈推荐",
        "水果又甜又新鲜，家里人都爱吃",
        "客服很有耐心，必须好评",
        "衣服很合身，面料柔软舒适",
        "菜品分量足，特别好吃",
        "位置很方便，下次还会再来",
        "用了一个月，效果非常棒",
        "骑手态度很好，送餐也很及时",
        "比想象中还要好，已经推荐给朋友了",
    ),
    "negative": (
        "房间又脏又臭，根本没法住",
        "前台态度恶劣，太让人生气了",
        "早餐难吃得要命，还是凉的",
        "物流慢得离谱，包装也破了",
        "质量太差，用了两天就坏了",
        "又贵又难用，完全不值这个价",
        "屏幕经常死机，非常失望",
        "这本书错字连篇，纯属浪费钱",
        "水果烂了一半，再也不买了",
        "客服根本不理人，必须差评",
        "衣服严重掉色，做工粗糙",
        "菜里吃出了头发，太恶心了",
        "隔音极差，吵得一夜没睡",
        "和图片完全不符，就是骗人的",
        "等了两个小时还送错了，太差劲",
        "真后悔，劝大家千万别买",
    ),
}


class Sample(NamedTuple):
    text: str
    expected: str | None = None
    """The example model's label, where it is known."""


class Texts:
    """Draws from the user's texts or, without any, makes reviews that seldom meet the cache."""

    def __init__(self, own: Sequence[str] = (), seed: int | None = None) -> None:
        self._own = own
        self.random = random.Random(seed)

    def short(self) -> Sample:
        if self._own:
            return Sample(self.random.choice(self._own))
        label = self.random.choice(list(CLAUSES))
        clauses = self.random.sample(CLAUSES[label], self.random.choice((3, 4, 4, 5)))
        return Sample("。".join(clauses) + "。", label)

    def document(self, characters: int) -> Sample:
        """Short texts of one label, joined and cut to the length."""
        text, expected = self.short()
        while len(text) < characters:
            more = self.short()
            if more.expected == expected:
                text += more.text
        return Sample(text[:characters], expected)
