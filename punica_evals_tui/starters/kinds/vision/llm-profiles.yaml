profiles:
  # A small model that sees, in this process: no key, no server. Downloads about 500 MB on first use.
  - id: vision
    provider: local
    model: HuggingFaceTB/SmolVLM-256M-Instruct
