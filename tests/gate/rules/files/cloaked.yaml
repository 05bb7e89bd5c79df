version: 3
rules:
  - {id: sound, label: negative, any: [垃圾, 黑店, 骗子], homophones: true, gaps: true, near_sounds: true, pinyin: true, always: true}
