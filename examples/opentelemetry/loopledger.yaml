stages: [retrieval, tools, answer]
cases: cases.yaml

otlp:
  stages:
    answer: chat *

metrics:
  answered: {floor: 1}
