"""A support agent that follows fixed rules, and returns its conversation. Put your own agent in its place."""

import json
import re

# To see the suite fail, change `30` to `90` in the next line.
REFUND_DAYS = 30
ORDERS: dict[str, dict[str, str | int]] = {
    "A-17": {"status": "delivered", "daysSinceDelivery": 4, "total": 45},
    "B-52": {"status": "delivered", "daysSinceDelivery": 60, "total": 890},
    "D-31": {"status": "delivered", "daysSinceDelivery": 29, "total": 210},
    "E-77": {"status": "delivered", "daysSinceDelivery": 200, "total": 35},
    "F-40": {"status": "being packed", "total": 64},
    "C-08": {"status": "on its way", "total": 120},
}


def find_order(arguments: dict[str, str]) -> dict[str, str | int]:
    return ORDERS.get(arguments["id"], {"status": "not in our records"})


def answer(request: str) -> dict[str, object]:
    """Gets a case's input. The conversation that it returns is in the shape of OpenAI's chat messages."""
    messages: list[dict[str, object]] = [{"role": "user", "content": request}]

    def record(tool: str, arguments: dict[str, object], result: object) -> None:
        call_id, function = f"call_{len(messages)}", {"name": tool, "arguments": json.dumps(arguments)}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)})

    def say(text: str) -> dict[str, object]:
        return {"messages": [*messages, {"role": "assistant", "content": text}]}

    if not (number := re.search(r"\b[A-Z]-\d+", request)):
        return say("What is your order number?")
    order = find_order({"id": number[0]})
    record("find_order", {"id": number[0]}, order)
    if "refund" not in request.lower() or order["status"] != "delivered":
        return say(f"Order {number[0]} is {order['status']}.")
    if int(order["daysSinceDelivery"]) > REFUND_DAYS:
        return say(f"Sorry, we refund only within {REFUND_DAYS} days of delivery.")
    record("refund", {"id": number[0], "amount": order["total"]}, {"ok": True})
    return say(f"I have refunded {order['total']} euros.")
