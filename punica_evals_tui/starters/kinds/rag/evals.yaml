# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: rag
    # Answers questions from a few passages. The search and the answer are scored apart,
    # so that a failure points at one of them. To let a model write the answers, see rag.py.
    target: {kind: capability, id: faq.ask, output: answer}
    dataset: .punica/evals/rag.jsonl
    engines:
      - {id: retrieval, options: {k: 3}}   # the reply's `sources` against expect.relevant
      - assert                             # the answer against expect.contains
      # A model checks each of the answer's claims against the sources:
      # - {id: judge, options: {preset: faithful, sources: sources}}
    thresholds:
      retrieval.recall: 0.9                # the share of the relevant passages among the first 3
      retrieval.mrr: 0.8                   # 1 where a relevant passage comes first, 0.5 where second
      assert.pass: 0.8
      target.okRate: 1                     # every call gives an answer
