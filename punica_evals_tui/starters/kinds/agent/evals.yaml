# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: agent
    # Checks which tools an agent calls. `messages` is the conversation's path in its reply.
    target: {kind: capability, id: orders.agent, messages: messages}
    # To measure a model, use this line in place of the one above:
    # target: {kind: instructionClass, id: orders.assistant}
    dataset: .punica/evals/agent.jsonl
    samples: 3                             # an agent may get it right only some of the time
    engines:
      - {id: tools, options: {toolMatch: exact}}
    thresholds:
      tools.pass:
        - {min: 0.8, figure: passAll}      # the share of cases in which all 3 samples pass
        - {min: 1, category: policy}       # it never refunds what it must not
      target.okRate: 1                     # every call gives an answer
