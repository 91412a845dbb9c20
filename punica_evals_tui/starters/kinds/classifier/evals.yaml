# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: classifier
    # Sorts support messages into queues, and shows which queues it confuses.
    target: {python: ".punica/targets/classifier.py:classify"}
    engines: [label]            # the labels are those that the cases expect
    thresholds:
      label.pass: {min: 0.8, noRegression: true}
      label.recall.refund: 1    # no refund request is missed
    # `punica-evals run classifier --variant model` runs a model on the same cases, side by side.
    variants:
      - id: model
        target:
          systemPrompt: |
            Sort the message that a bicycle shop got into one queue. Answer with the queue's name alone.
            refund: the customer wants to return something, or to be paid back
            shipping: where an order is, or when and where it will come
            repair: something needs fixing
            other: anything else
          temperature: 0
