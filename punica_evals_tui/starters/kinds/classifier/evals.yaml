# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: classifier
    # Sorts support messages into queues, and shows which queues it confuses.
    target: {kind: capability, id: triage.keywords}
    # To measure a model, use this line in place of the one above:
    # target: {kind: instructionClass, id: triage.model}
    dataset: .punica/evals/classifier.jsonl
    engines: [label]            # the labels are those that the cases expect
    # `punica-evals run classifier --variant model` runs both, side by side.
    variants:
      - {id: model, target: {kind: instructionClass, id: triage.model}}
    thresholds:
      label.macroF1: 0.8        # the mean F1, in which each label counts the same
      label.recall.refund: 1    # no refund request is missed
      target.okRate: 1          # every call gives an answer
