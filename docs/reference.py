"""Print the command reference, docs/commands.md, from the commands' own help."""

import click

from mmfcli.cli.app import mmf

HEADING = "# Commands\n\nEach command's `--help`. `make docs` writes this page, and the tests check it.\n"


def reference() -> str:
    root = click.Context(mmf, info_name="mmf", terminal_width=100, **mmf.context_settings)
    contexts = [root, *(click.Context(command, root, name) for name, command in mmf.commands.items())]
    return HEADING + "".join(
        f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```\n" for context in contexts
    )


if __name__ == "__main__":
    print(reference(), end="")
