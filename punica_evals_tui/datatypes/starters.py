"""The kinds of starter suite. The command line's help lists them without loading anything else."""

KINDS = {
    "extraction": "Read invoices into JSON, and check each field",
    "classifier": "Sort messages into queues, and see which get confused",
    "rag": "Answer from passages, and score the search apart from the answer",
    "agent": "Check which tools an agent calls",
    "logs": "Score the replies in a production log",
    "vision": "Ask a small local model about pictures",
}
