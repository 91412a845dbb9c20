"""Questions."""

from punica_evals_tui.datatypes.jsontext import Json


def is_question(item: Json) -> bool:
    """Whether a user said it. Anthropic's shape has tools' results in the user's role too."""
    if not isinstance(item, dict) or item.get("role") != "user":
        return False
    blocks = item["content"] if isinstance(item.get("content"), list) else ()
    return not any(isinstance(block, dict) and block.get("type") == "tool_result" for block in blocks)
