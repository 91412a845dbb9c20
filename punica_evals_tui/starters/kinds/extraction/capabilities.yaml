# yaml-language-server: $schema=schemas/capabilities.json
#
# Your own targets, tools and engines: Python functions, commands or HTTP services.
version: 1

capabilities:
  - id: invoice.rules
    python: .punica/targets/extraction.py:extract
