checks:
  rules:
    - {check: regex, forbid: banana}
    - {check: length, max_words: 50, version: "1"}
judge:
  criteria: [accuracy, faithfulness]
