"""The flags that set up a shell to complete commands and flags."""

import os
from pathlib import Path
from typing import NamedTuple

import click

from shoal.errors import InputError


class _Setup(NamedTuple):
    """Where a shell's script goes, and the line of its start-up file that loads it, if it needs one."""

    script: str
    start_up: str = ""
    line: str = ""


_SETUPS = {
    "bash": _Setup("~/.bash_completions/shoal.sh", "~/.bashrc", "source ~/.bash_completions/shoal.sh"),
    "zsh": _Setup("~/.zfunc/_shoal", "~/.zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit"),
    "fish": _Setup("~/.config/fish/completions/shoal.fish"),
    "powershell": _Setup(
        "~/.config/powershell/shoal.ps1",
        "~/.config/powershell/Microsoft.PowerShell_profile.ps1",
        ". ~/.config/powershell/shoal.ps1",
    ),
}


def completion_flags() -> list[click.Parameter]:
    flags = {
        "--install-completion": (_install, "Set up completion for this shell, by default your own."),
        "--show-completion": (_show, "Print the script that --install-completion installs."),
    }
    return [
        click.Option(
            [name],
            is_flag=False,
            flag_value="",
            metavar="[SHELL]",
            expose_value=False,
            callback=callback,
            help=text,
        )
        for name, (callback, text) in flags.items()
    ]


def _show(context: click.Context, flag: click.Parameter, given: str | None) -> None:
    if given is not None and not context.resilient_parsing:
        click.echo(_script(context, _shell(given)))
        context.exit()


def _install(context: click.Context, flag: click.Parameter, given: str | None) -> None:
    if given is None or context.resilient_parsing:
        return
    shell = _shell(given)
    setup = _SETUPS[shell]
    script = Path(setup.script).expanduser()
    try:
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(_script(context, shell))
        if setup.start_up:
            _add_line(Path(setup.start_up).expanduser(), setup.line.encode())
    except OSError as error:
        raise InputError(f"cannot write {error.filename or script}: {error.strerror}") from error
    click.echo(f"Completion for {shell} is installed in {script}. It starts with your next shell.")
    context.exit()


def _shell(given: str) -> str:
    name = given or os.path.basename(os.environ.get("SHELL", ""))
    name = "powershell" if name == "pwsh" else name
    if name not in _SETUPS:
        raise click.BadParameter(f"name one of the shells {', '.join(_SETUPS)}")
    return name


def _script(context: click.Context, shell: str) -> str:
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion is not None
    return completion(context.command, {}, "shoal", "_SHOAL_COMPLETE").source()


def _add_line(path: Path, line: bytes) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        if line not in file.read().splitlines():
            file.write(b"\n" + line + b"\n")
