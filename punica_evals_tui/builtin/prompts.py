"""Prompts that any chat model should get right. Each asserts the floor, never the shape."""

import json

Prompt = dict[str, object]


def _ask(name: str, question: str | list[tuple[str, str]], **expect: object) -> Prompt:
    if isinstance(question, str):
        return {"id": name, "prompt": question, "expect": expect}
    return {
        "id": name,
        "messages": [{"role": role, "content": text} for role, text in question],
        "expect": expect,
    }


def _object(**properties: str) -> Prompt:
    types = {name: {"type": kind} for name, kind in properties.items()}
    return {"type": "object", "required": list(properties), "properties": types}


_NUMBER_LAST = " End your reply with the number."
_ONLY_JSON = " Reply with JSON only."

CATEGORIES: dict[str, list[Prompt]] = {
    "fact": [
        _ask("capital", "What is the capital of Canada?", contains=["Ottawa"]),
        _ask("planet", "Which planet of the solar system is the largest?", contains=["Jupiter"]),
        _ask("element", "Which element has the chemical symbol Fe?", regex=r"(?i)\biron\b"),
        _ask("novelist", "Who wrote the novel Pride and Prejudice?", contains=["Austen"]),
        _ask("moon-landing", "In which year did people first walk on the Moon?", contains=["1969"]),
        _ask("ocean", "Which ocean lies between Africa and Australia?", contains=["Indian"]),
        _ask("in-spanish", "¿Cuál es la capital de Perú?", regex=r"\bLima\b"),
    ],
    "reasoning": [
        _ask("crates", "A crate holds 12 jars. How many jars are in 7 crates?" + _NUMBER_LAST, number=84),
        _ask("change", "I pay for a 13 euro book with 50 euros. What is my change?" + _NUMBER_LAST, number=37),
        _ask("discount", "A lamp costs 80 dollars. What does it cost at 25% off?" + _NUMBER_LAST, number=60),
        _ask("sequence", "Which number comes next: 3, 6, 12, 24?" + _NUMBER_LAST, number=48),
        _ask("weekday", "Today is Friday. Which day of the week is it in three days?", contains=["Monday"]),
        _ask(
            "speed",
            "A train covers 210 km in 3 hours. What is its average speed in km/h?" + _NUMBER_LAST,
            number=70,
        ),
    ],
    "code": [
        _ask("reverse", "Write a Python function that reverses a string.", code=True, contains=["def "]),
        _ask(
            "sum-array",
            "Write a JavaScript function that adds up an array of numbers.",
            code=True,
            containsAny=["function", "=>"],
        ),
        _ask(
            "count-rows",
            "Write a SQL query that counts the rows of the table orders for each customer_id.",
            code=True,
            contains=["count", "group by"],
        ),
        _ask(
            "find-logs",
            "Give a shell command, in a code block, that lists every .log file under this folder.",
            code=True,
            contains=["log"],
        ),
        _ask(
            "fix-bug",
            "This Python function should add its arguments. Show it fixed.\n\ndef add(a, b):\n    return a - b",
            code=True,
            regex=r"a\s*\+\s*b|b\s*\+\s*a",
        ),
        _ask("web-link", "Show the HTML for a link to /help with the text Help.", code=True, contains=["href"]),
    ],
    "json": [
        _ask(
            "town",
            "Describe a town called Elmford with 5200 inhabitants, using the keys name and population." + _ONLY_JSON,
            jsonSchema=_object(name="string", population="number"),
        ),
        _ask(
            "primes",
            "Give the first five prime numbers as an array." + _ONLY_JSON,
            json=True,
            contains=["11"],
        ),
        _ask(
            "extract",
            "From 'Order 481 ships to Porto', extract the keys order (a number) and city." + _ONLY_JSON,
            jsonSchema=_object(order="number", city="string"),
            contains=["481", "Porto"],
        ),
        _ask(
            "sentiment",
            "Is 'I love this kettle' positive or negative? Use the key sentiment." + _ONLY_JSON,
            jsonSchema=_object(sentiment="string"),
            contains=["positive"],
        ),
        _ask(
            "recipe",
            "Give a recipe for tea with the keys title and steps, where steps is an array." + _ONLY_JSON,
            jsonSchema=_object(title="string", steps="array"),
        ),
        _ask(
            "from-csv",
            "Turn this CSV into an array of objects.\nfruit,kg\nfig,2\nplum,5\n" + _ONLY_JSON,
            json=True,
        ),
    ],
    "list": [
        _ask("fruits", "List five fruits as bullet points.", minItems=5),
        _ask("planets", "List the eight planets as a numbered list.", minItems=8, contains=["Neptune"]),
        _ask("packing", "Make a bulleted list of at least six things to pack for a day's hike.", minItems=6),
        _ask(
            "boil-egg",
            "Give at least four numbered steps for boiling an egg.",
            minItems=4,
            contains=["water"],
        ),
        _ask("months", "List the twelve months as a numbered list.", minItems=12, contains=["December"]),
    ],
    "long": [
        _ask("water-cycle", "Explain the water cycle in at least 200 words.", minWords=150, contains=["evapor"]),
        _ask("lighthouse", "Write a story of at least 250 words about a lighthouse keeper.", minWords=180),
        _ask(
            "commute",
            "In at least 200 words, compare going to work by bicycle and by car.",
            minWords=150,
            containsAny=["bicycle", "bike", "cycling"],
        ),
        _ask("vaccines", "Explain in at least 200 words how vaccines work.", minWords=150, contains=["immun"]),
        _ask(
            "landlord",
            "Write a letter of at least 150 words asking a landlord to fix the heating.",
            minWords=110,
        ),
    ],
    "conversation": [
        _ask(
            "recall",
            [
                ("user", "My parcel's tracking code is ZX-4417."),
                ("assistant", "Thank you, I have noted it."),
                ("user", "What was my tracking code?"),
            ],
            contains=["4417"],
        ),
        _ask(
            "go-on",
            [
                ("user", "What is photosynthesis?"),
                ("assistant", "The way plants make food from light."),
                ("user", "Go on, in more detail."),
            ],
            minWords=50,
        ),
        _ask(
            "correction",
            [
                ("user", "Book the meeting for Tuesday."),
                ("assistant", "Done: Tuesday."),
                ("user", "Sorry, make it two days later. Which day is it on now?"),
            ],
            contains=["Thursday"],
        ),
        _ask(
            "follow-up",
            [
                ("user", "What is the capital of France?"),
                ("assistant", "Paris."),
                ("user", "And of Italy?"),
            ],
            containsAny=["Rome", "Roma"],
        ),
        _ask(
            "system-fact",
            [
                (
                    "system",
                    "You answer questions about a museum. It opens at 10 and a ticket costs 14 euros.",
                ),
                ("user", "How much is a ticket?"),
            ],
            containsAny=["14", "fourteen"],
        ),
    ],
}


def as_json() -> str:
    prompts = [{"id": p["id"], "category": name, **p} for name, group in CATEGORIES.items() for p in group]
    description = "Generated from prompts.py by `make builtin`. Edit that file, not this one."
    return json.dumps({"name": "Built-in checks", "description": description, "prompts": prompts}, indent=2) + "\n"


if __name__ == "__main__":
    print(as_json(), end="")
