# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: extraction
    # Reads invoices into JSON, and checks each field.
    target: {kind: capability, id: invoice.rules}
    # To measure a model, use this line in place of the one above:
    # target: {kind: instructionClass, id: invoice.reader}
    dataset: .punica/evals/extraction.jsonl
    engines: [fields]
    thresholds:
      fields.*: 0.8        # each field is right in 80% of the cases that list it
      fields.total: 1      # and the total always
      target.okRate: 1     # every call gives an answer
