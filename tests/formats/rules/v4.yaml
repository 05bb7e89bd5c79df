version: 4
rules:
  - id: long-number
    label: negative
    regex: ['\d{8,}']
    numerals: true
    always: true
