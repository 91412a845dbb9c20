# yaml-language-server: $schema=schemas/capabilities.json
#
# Your own targets, tools and engines: Python functions, commands or HTTP services.
version: 1

capabilities:
  - id: triage.keywords
    python: .punica/targets/classifier.py:classify
