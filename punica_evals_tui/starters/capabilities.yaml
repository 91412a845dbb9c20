# yaml-language-server: $schema=schemas/capabilities.json
#
# Your own targets and engines. A suite uses one as `target: {kind: capability, id: ...}`;
# one named evals.NAME.score is the engine NAME. `punica-evals catalog` lists them all.
version: 1

# capabilities:
#   - id: shop.search
#     python: tools/search.py:answer       # answer(payload), sync or async
#
#   - id: evals.tone.score
#     command: [node, tools/tone.mjs]      # JSON on stdin; JSON or text on stdout
#     timeoutSeconds: 30
#
#   - id: rag.ask                          # with `output: answer` on the suite's target
#     http:
#       url: http://127.0.0.1:9000/ask
#       headers: {Authorization: "Bearer ${RAG_TOKEN}"}
#     approval: step                       # each call waits for a person
