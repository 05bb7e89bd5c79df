version: 1
rules:
  - id: soup
    label: food
    any: [汤, 饺子]
    unless: [雨]
    priority: 10
    always: true
  - id: storm
    label: weather
    all: [风, 雨]
    regex: ['雪{2,}']
    homophones: true
    always: true
