# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: support

    # What is measured: an instruction class (a system prompt and its settings), or with
    # `kind: capability` your own function, command or service from capabilities.yaml.
    target: {kind: instructionClass, id: support.assistant}

    # One case a line: {"id": ..., "input": ..., "expect": {...}}.
    # A case without `expect` waits for you: press `a` in the panel.
    dataset: .punica/evals/support.jsonl

    # Calls per case. Models vary from call to call; several samples show by how much.
    samples: 3

    # What scores the answers. `assert` checks contains, containsAny, excludes, regex, equals,
    # number, minWords, maxWords, minItems, code, json, jsonSchema, maxLatencyMs and maxCostUsd.
    # `punica-evals init --help` lists starters for the other engines.
    engines:
      - assert
      # - id: judge             # a model grades the rubric in a case's expect.judge
      #   options: {model: openai}

    # The gate. A number is a minimum for the metric's mean; the long form is
    # {min: 0.6, max: 1, noRegression: true}.
    thresholds:
      assert.pass: 0.6          # low enough for the tiny local model; raise it for yours
      target.okRate: 1          # every call gives an answer

    # onFailure: stop           # don't start later suites when this one fails
    # maxAwaiting: 10           # fail while more answers than this await a person

# Each complete run becomes the baseline that the next is compared with. Commit that file.
# baseline: .punica/evals/baseline.json
# baselineUpdate: always        # always, onPass or manual
