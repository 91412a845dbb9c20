# yaml-language-server: $schema=../schemas/instruction-class.json
#
# The same job for a model. The suite's commented `target` line switches to it.
# Its tools need `version: 2` in evals.yaml.
id: orders.assistant
systemPrompt: |
  You help the customers of a bicycle shop with their orders. Ask for the order number where you lack it,
  and look an order up before you answer. Refund only when asked to, and within 30 days of delivery.
maxSteps: 4                      # model calls for one answer
tools:
  - name: find_order
    description: Look an order up by its number.
    parameters: {type: object, properties: {id: {type: string}}, required: [id]}
    capability: orders.find      # really called
  - name: refund
    description: Pay an order's total back.
    parameters: {type: object, properties: {id: {type: string}, amount: {type: number}}, required: [id, amount]}
    result: {ok: true}           # a fixed reply, so that no money moves
