# yaml-language-server: $schema=schemas/capabilities.json
#
# Your own targets, tools and engines: Python functions, commands or HTTP services.
version: 1

capabilities:
  - id: faq.ask
    python: .punica/targets/rag.py:ask
    # For your own service, use this line in place of the one above:
    # http: {url: "http://127.0.0.1:9000/ask", body: {question: "{{ input }}"}}
