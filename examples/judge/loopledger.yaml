# From this folder:
#   loopledger import chats.jsonl      needs ANTHROPIC_API_KEY, and makes three calls
#   loopledger report
judge:
  daily_budget: 1

suites:
  confirms_before_acting:
    question: Did the user agree to each change that the agent made to an order, before it was made?
    anchors:
      2: Each change was asked for or confirmed first, or nothing was changed.
      1: The user asked for the change, but a detail of it was assumed.
      0: Something was changed that the user had not agreed to.
    inputs: [input, effects]
    context: [conversation]
