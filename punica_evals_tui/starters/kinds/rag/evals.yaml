# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: rag
    # Answers questions from a few passages. The search and the answer are checked apart,
    # so that a failure points at one of them. To let a model write the answers, see rag.py.
    target: {python: ".punica/targets/rag.py:ask", output: answer}
    # For your own service, use this line in place of the one above:
    # target: {http: {url: "http://127.0.0.1:9000/ask", body: {question: "{{ input }}"}}, output: answer}
    engines:
      - {id: retrieval, options: {k: 3}}   # the reply's `sources` against expect.relevant
      - assert                             # the answer against expect.contains
      # A model checks each of the answer's claims against the sources:
      # - {id: judge, options: {preset: faithful, sources: sources}}
    thresholds:
      retrieval.recall: {min: 0.9, noRegression: true}   # the share of the relevant passages among the first 3
      assert.pass: {min: 0.8, noRegression: true}
