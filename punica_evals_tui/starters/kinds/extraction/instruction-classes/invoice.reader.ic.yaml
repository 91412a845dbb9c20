# yaml-language-server: $schema=../schemas/instruction-class.json
#
# The same job for a model. The suite's commented `target` line switches to it.
id: invoice.reader
systemPrompt: |
  Read the invoice. Answer with one JSON object in this shape, and nothing else:
  {"number": "INV-1", "customer": {"name": "..."}, "due": "YYYY-MM-DD", "total": 12.5, "currency": "EUR"}
  The total is a number, and includes tax. Where the invoice doesn't give a value, use null.
temperature: 0
