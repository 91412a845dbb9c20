# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: logs
    # Checks what a product already said, with no call to it: each case holds its `recorded` replies.
    # To make such a suite from your own log: punica-evals import LOG.jsonl --output FIELD
    target: {kind: recorded}
    engines:
      - assert                  # for a case that you give an `expect` of its own
      # A log has few right answers, so these rules hold for every reply.
      - id: assert
        as: rules
        options:
          expect:
            excludes: ["as an AI", "I guarantee", "{{", "can't help"]
            not: {json: true}   # a service's error, passed on to the customer
            # To see the suite fail, change `40` to `10` in the next line.
            maxWords: 40
      # Rules pass a reply that is beside the point, so `probe` reports `echo` and `swapped` as missed.
      # To catch those, have a model grade whether each reply answers its question:
      # - {id: judge, options: {preset: relevant}}
    # Draws replies for you to decide too, to see whether the checks agree with you:
    # spotChecks: 20
    thresholds:
      rules.pass: {min: 0.9, noRegression: true}
