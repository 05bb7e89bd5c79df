version: 1
rules:
  - id: refund
    label: negative
    any: [退货, 退款, 退钱]
    unless: [不用退, 不想退, 没有退, 不退]
    priority: 10
