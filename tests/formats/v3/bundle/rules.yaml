version: 3
rules:
  - id: dumplings
    label: food
    any_file: words.txt
    except: [饺子汤]
    repeats: true
    near_sounds: true
    pinyin: true
    always: true
