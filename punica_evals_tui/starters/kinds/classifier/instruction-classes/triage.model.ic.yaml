# yaml-language-server: $schema=../schemas/instruction-class.json
#
# The same job for a model. The suite's variant `model` uses it.
id: triage.model
systemPrompt: |
  Sort the message that a bicycle shop got into one queue. Answer with the queue's name alone.
  refund: the customer wants to return something, or to be paid back
  shipping: where an order is, or when and where it will come
  repair: something needs fixing
  other: anything else
temperature: 0
