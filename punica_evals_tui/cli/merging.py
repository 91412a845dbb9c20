"""`git-setup`, and the merge driver that git calls."""

from pathlib import Path

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output


@click.command("git-setup")
@click.pass_obj
def git_setup(output: Output) -> None:
    """Let git merge datasets by case, and the baseline by suite."""
    from punica_evals_tui.operations.merging import register_driver

    for sentence in register_driver(options.workbench().workspace()):
        output.print(sentence)
    output.print("\nCommit .gitattributes. Everyone who merges runs `punica-evals git-setup` once in their clone.")


@click.command("git-merge", hidden=True)
@click.argument("kind", type=click.Choice(["dataset", "baseline"]))
@click.argument("versions", nargs=3, type=click.Path(path_type=Path), metavar="BASE OURS THEIRS")
@click.argument("mark_size", type=int)
@click.argument("path", type=click.Path(path_type=Path))
@click.pass_obj
def git_merge(output: Output, kind: str, versions: tuple[Path, ...], mark_size: int, path: Path) -> int:
    """The merge driver. Git calls it after `git-setup`."""
    from punica_evals_tui.operations.merging import merge_for_git

    return merge_for_git(kind, list(versions), path, mark_size, lambda said: output.warn(f"punica-evals: {said}"))


COMMANDS = [git_setup, git_merge]
