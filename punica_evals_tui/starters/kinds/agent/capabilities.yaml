# yaml-language-server: $schema=schemas/capabilities.json
#
# Your own targets, tools and engines: Python functions, commands or HTTP services.
version: 1

capabilities:
  - id: orders.agent
    python: .punica/targets/agent.py:answer
  - id: orders.find
    python: .punica/targets/agent.py:find_order
