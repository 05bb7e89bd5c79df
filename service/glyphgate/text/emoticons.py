"""The names that chat and shopping apps write in brackets for their emoticons, as in `[泪]`."""

from glyphgate.text.normalize import Normalization

_NAMES = frozenset(
    """
    微笑 撇嘴 色 发呆 得意 流泪 害羞 闭嘴 睡 大哭 尴尬 发怒 调皮 呲牙 惊讶 难过 酷 冷汗 囧 抓狂
    吐 偷笑 愉快 可爱 白眼 傲慢 饥饿 困 惊恐 流汗 憨笑 悠闲 大兵 奋斗 咒骂 疑问 嘘 晕 疯了 折磨
    衰 骷髅 敲打 再见 擦汗 抠鼻 鼓掌 糗大了 坏笑 左哼哼 右哼哼 哈欠 鄙视 委屈 快哭了 阴险 亲亲
    吓 可怜 菜刀 西瓜 啤酒 咖啡 猪头 玫瑰 凋谢 嘴唇 示爱 爱心 心碎 蛋糕 闪电 炸弹 刀 瓢虫 便便
    月亮 太阳 拥抱 强 弱 握手 胜利 抱拳 勾引 拳头 差劲 爱你 飞吻 跳跳 发抖 怄火 转圈 磕头 挥手
    激动 献吻 笑脸 生病 脸红 破涕为笑 恐惧 失望 无语 嘿哈 捂脸 奸笑 机智 皱眉 耶 吃瓜 加油 汗
    天啊 社会社会 旺柴 好的 打脸 哇 翻白眼 让我看看 叹气 苦涩 裂开 合十 庆祝 烟花 爆竹 发 福

    泪 哈哈 嘻嘻 呵呵 怒 怒骂 哼 抱抱 心 伤心 赞 花心 太开心 开心 馋嘴 吃惊 挖鼻 挖鼻屎 思考
    黑线 悲伤 拜拜 打哈欠 打哈气 睡觉 钱 做鬼脸 懒得理你 挤眼 感冒 威武 给力 围观 浮云 神马 萌
    奥特曼 兔子 熊猫 蜡烛 话筒 鲜花 干杯 来 不要 好喜欢 好爱哦 笑哈哈 泪流满面 偷乐 悲催 崩溃
    抠鼻屎 得意地笑 巨汗 困死了 不好意思 羞嗒嗒 求关注 允悲 二哈 喵喵 摊手 跪了 费解 憧憬 舔屏
    污 笑而不语 并不简单 傻眼 顶 作揖 酸 苦笑 融化 单身狗 彩虹屁 抱一抱 哪吒开心 打call 笑cry

    笑哭 大笑 狗头 斜眼笑 滑稽 妙啊 辣眼睛 嫌弃 喜欢 喜极而泣 疑惑 生气 愤怒 呆 傲娇 酸了 灵魂出窍
    捂眼 歪嘴 星星眼 热 冷 疼 支持 保佑 响指 脱单doge 藏狐 嗑瓜子 口罩 惊喜 呆无辜 泣不成声
    尬笑 看 我想静静 黑脸 不失礼貌的微笑 鼾睡 石化 吐血 如花 送心 比心 点赞 踩 感谢 抱抱你 暗中观察
    哭 哭惹 哭泣 笑 汗颜 失落 无奈 呕吐 恶心 心塞 扶额 扶墙 捂嘴笑 害怕 郁闷 不开心 烦 骂 气
    哇哦 萌萌哒 斜眼 偷看 自拍 派对 黄金薯 石化了 喝奶茶 吧唧 抓狂了 色色 叹息 发火

    doge haha emm smile grimace drool scowl coolguy sob shy silent sleep cry awkward
    angry tongue grin surprise frown ruthless blush scream puke chuckle joyful slight smug hungry
    drowsy panic sweat laugh commando determined scold shocked shhh dizzy tormented toasted skull
    hammer wave speechless nosepick clap shame trick yawn shrunken tearingup sly kiss wrath whimper
    cleaver rose wilt lips heart brokenheart bomb poop hug thumbsup thumbsdown shake peace fight
    salute beckon fist facepalm smirk smart concerned hey yeah onlooker goforit sweats omg respect
    noprob mybad wow boring sigh hurt broken happy sick flushed lol terror letdown duh worship 666
    """.split()  # noqa: SIM905 (a list would take a line for each)
)


def is_emoticon(name: str) -> bool:
    """Xiaohongshu adds an R to a name, and Bilibili puts a pack's name and `_` before it."""
    name = Normalization.FOLD_FORMS.apply(name).rpartition("_")[2]
    return name in _NAMES or (not name.isascii() and name.removesuffix("r") in _NAMES)
