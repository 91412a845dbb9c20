# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: support

    # What is measured. Change a line of the prompt, run again, and see what broke.
    # For your own product: punica-evals init --prompt FILE, --python FILE:FUNCTION or --url URL
    target:
      systemPrompt: |
        You are the support assistant of a bicycle shop. Answer in one sentence, from these facts.
        Returns are accepted within 30 days.
        Shipping takes 5 days.
        The warranty on a bicycle lasts 2 years.
        The shop is in Lisbon.
        The shop is closed on Sunday.
        The support email is help@example.com.
      temperature: 0.3
      maxTokens: 256
      # model: openai           # a profile of llm-profiles.yaml, or a model's name

    # Calls per case. Models vary from call to call; several samples show by how much.
    samples: 3

    # What checks the answers. `assert` reads a case's `expect`: contains, excludes, regex, number, maxWords and more.
    # A case without `expect` waits for you: press `a` in the panel.
    engines:
      - assert
      # - id: judge             # a model grades the rubric in a case's expect.judge
      #   options: {model: openai}

    # The gate: 60% of the answers must pass, and the suite must do no worse than its baseline.
    # That is low enough for the tiny local model; raise it for yours.
    thresholds:
      assert.pass: {min: 0.6, noRegression: true}

# The first run that passes becomes the baseline, in .punica/evals/baseline.json. Commit that file.
