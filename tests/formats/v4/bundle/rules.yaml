version: 2
rules:
  - {id: easy, label: food, any: [米饭, 饭米], always: true}
  - {id: net, label: sport, any: [雪雪, 球球]}
