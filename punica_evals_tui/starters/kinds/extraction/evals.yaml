# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. `punica-evals` opens them in the panel; `punica-evals run` runs them headless.
# The cases of each are in .punica/evals/ID.jsonl. Paths start at the folder that holds .punica/.
version: 2

suites:
  - id: extraction
    # Reads invoices into JSON, and checks each field.
    target: {python: ".punica/targets/extraction.py:extract"}
    engines: [fields]
    thresholds:
      fields.pass: {min: 0.8, noRegression: true}    # the share of invoices with every field right
      fields.total: 1                                # the total is always right
    # `punica-evals run extraction --variant model` runs a model on the same cases, side by side.
    variants:
      - id: model
        target:
          systemPrompt: |
            Read the invoice. Answer with one JSON object in this shape, and nothing else:
            {"number": "INV-1", "customer": {"name": "..."}, "due": "YYYY-MM-DD", "total": 12.5, "currency": "EUR"}
            The total is a number, and includes tax. Where the invoice doesn't give a value, use null.
          temperature: 0
