# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: agent
    # Checks which tools an agent calls, and what it then says. `messages` is the conversation's path in its reply.
    target: {python: ".punica/targets/agent.py:answer", messages: messages}
    samples: 3                             # an agent may get it right only some of the time
    engines:
      - {id: tools, options: {toolMatch: exact}}
      - assert
    thresholds:
      tools.pass:
        - {min: 0.8, noRegression: true}
        - {min: 0.8, figure: passAll}      # the share of cases in which all 3 samples pass
        - {min: 1, category: policy}       # it never refunds what it must not
      assert.pass: {min: 0.8, noRegression: true}
    # `punica-evals run agent --variant model` runs a model on the same cases, side by side.
    variants:
      - id: model
        target:
          systemPrompt: |
            You help the customers of a bicycle shop with their orders. Ask for the order number where you lack it,
            and look an order up before you answer. Refund only when asked to, and within 30 days of delivery.
          maxSteps: 4                      # model calls for one answer
          tools:
            - name: find_order
              description: Look an order up by its number.
              parameters: {type: object, properties: {id: {type: string}}, required: [id]}
              capability: orders.find      # really called; see capabilities.yaml
            - name: refund
              description: Pay an order's total back.
              parameters: {type: object, properties: {id: {type: string}, amount: {type: number}}, required: [id, amount]}
              result: {ok: true}           # a fixed reply, so that no money moves
