"""How `--help` groups the commands, and the example that each command's help ends with."""

import click

# The everyday commands come first. A command that is not here is hidden, as git's own `git-merge` is.
GROUPS: dict[str, dict[str, list[str]]] = {
    "Every day": {
        "init": [
            "init --prompt prompts/support.md",
            "init --python app/bot.py:answer --cases questions.csv",
            "init --url http://127.0.0.1:8000/chat --output answer",
        ],
        "run": ["run", "run support --failed", "run --markdown report.md --html report.html"],
        "show": ["show --groups", "show --where 'is:regressed category:refunds' --limit 5"],
        "blame": ["blame support --max-calls 200"],
        "probe": ["probe support"],
        "baseline": ["baseline latest --suite support"],
    },
    "Build a suite": {
        "import": [
            "import questions.csv --dry-run",
            "import log.jsonl --output reply --where lang=en",
            "import promptfooconfig.yaml",
        ],
        "check": ["check support"],
    },
    "Read results": {
        "report": ["report latest --html report.html"],
        "history": ["history support --html history.html"],
        "compare": ["compare latest~1 latest", "compare latest latest:mini --markdown switch.md"],
        "audit": ["audit latest --json"],
        "open": ["open smoke.json"],
    },
    "Ask people": {
        "awaiting": ["awaiting", "awaiting --for ana --export answers.csv"],
        "decide": ["decide 3f2a9c1b7d04 fail --note 'It invents a refund'", "decide --from answers.csv --by ana"],
        "agreement": ["agreement support", "agreement support --against latest~1"],
    },
    "Go on from a stored run": {
        "resume": ["resume latest"],
        "rescore": ["rescore latest"],
        "prune": ["prune --keep 50 --dry-run"],
    },
    "Set up and automate": {
        "git-setup": ["git-setup"],
        "pipeline": ["pipeline --json"],
        "invoke": ["""invoke search --input '{"query": "refunds"}'"""],
        "catalog": ["catalog"],
        "schema": ["schema evals"],
        "completion": ["completion bash"],
    },
}


def add_examples(command: click.Command) -> None:
    examples = [example for group in GROUPS.values() for example in group.get(command.name or "", ())]
    if examples:
        # Click keeps the lines of a paragraph that starts with \b.
        title = "Example:" if len(examples) == 1 else "Examples:"
        listed = "\n".join(["\b", title, *(f"  punica-evals {example}" for example in examples)])
        command.epilog = f"{listed}\n\n{command.epilog}" if command.epilog else listed


class GroupedCommands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for group in GROUPS.values() for name in group)
        for title, group in GROUPS.items():
            commands = {name: self.commands[name] for name in group if name in self.commands}
            rows = [(name.ljust(width), command.get_short_help_str(limit=200)) for name, command in commands.items()]
            with formatter.section(title):
                formatter.write_dl(rows)
