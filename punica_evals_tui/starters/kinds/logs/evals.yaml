# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: logs
    # Scores what a product already said, with no call to it: each case holds its `recorded` replies.
    # To make such a suite from your own log: punica-evals import LOG.jsonl --output FIELD
    target: {kind: recorded}
    dataset: .punica/evals/logs.jsonl
    engines:
      - id: assert
        options:
          # A log has no right answers, so this one expectation holds for every case.
          expect:
            excludes: ["as an AI", "I guarantee", "{{"]
            # To see the suite fail, change `40` to `10` in the next line.
            maxWords: 40
      # A model grades whether each reply answers its question:
      # - {id: judge, options: {preset: relevant}}
    # Draws replies for you to decide too, to see whether the engines agree with you:
    # spotChecks: 20
    thresholds:
      assert.pass: 0.9
      target.okRate: 1          # no reply is empty
