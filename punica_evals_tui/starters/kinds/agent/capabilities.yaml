# yaml-language-server: $schema=schemas/capabilities.json
#
# Tools, and targets that several suites share: Python functions, commands or HTTP services.
version: 1

capabilities:
  - id: orders.find
    python: .punica/targets/agent.py:find_order
