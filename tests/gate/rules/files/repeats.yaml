version: 3
rules:
  - {id: contact, label: negative, any: [加微信, spam], gaps: true, repeats: true, always: true}
