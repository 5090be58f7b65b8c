"""Write docs/commands.md from the command line's own help."""

from pathlib import Path

import typer.main

from cormel_import.cli.app import app

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"


def sections(command, name):
    if hasattr(command, "commands"):
        for word, below in command.commands.items():
            yield from sections(below, f"{name} {word}".strip())
        return
    context = command.context_class(command, info_name=f"cormel-import {name}", terminal_width=100)
    yield f"## {name}\n\n```text\n{command.get_help(context)}\n```\n"


def reference():
    head = (
        "# Commands\n\nEach section is the command's `--help`. "
        "[Files](files.md) has the exit statuses.\n"
    )
    return "\n".join([head, *sections(typer.main.get_command(app), "")])


if __name__ == "__main__":
    PAGE.write_text(reference())
