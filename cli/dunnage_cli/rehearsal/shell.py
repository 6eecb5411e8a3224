"""Runs a sandbox's commands one after another, each as `dunnage`'s own or as the sandbox's."""

import os
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from typer import Exit
from typer.main import get_command

from dunnage.config.documents import entry_of
from dunnage.config.faults import suggestion
from dunnage.config.loader import compile_config
from dunnage_cli import main
from dunnage_cli.failures import BAD_INPUT, FAILED, Failure, report
from dunnage_cli.inputs.files import read_objects
from dunnage_cli.rehearsal import commands
from dunnage_cli.rehearsal.isolation import isolated
from dunnage_cli.rehearsal.lines import Line, Lines
from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_cli.rehearsal.streams import reading, recorded
from dunnage_cli.terminal import counted, plain, show
from dunnage_cli.wrapping import paragraphs, wrapped

LONGEST_COMMAND_HOURS = 3  # of simulated time, for one of `dunnage`'s own
WATCH_IN_PIPE_SECONDS = 60

_INTERRUPTED = 130
_MOST_LINES_NAMED = 10
_NODE_OF = re.compile(r"@([a-z0-9][a-z0-9./-]*)")
_HELP = main.app.info.context_settings or {}
_INTRODUCTION = (
    "A simulated account, cluster and clock: nothing here reaches AWS or Kubernetes. "
    "Time passes only while a command waits. Type `help` for the commands."
)


class _CommandClock:
    """The clock of `dunnage`'s commands. Their waits run the simulation, up to a limit."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        self._rehearsal = rehearsal
        self.begin(is_watch=False, is_terminal=False)

    def begin(self, *, is_watch: bool, is_terminal: bool) -> None:
        """Starts to count the time of another command."""
        self._waited, self._is_watch, self._is_terminal = 0.0, is_watch, is_terminal

    def now(self) -> datetime:
        return self._rehearsal.now()

    def sleep(self, seconds: float) -> None:
        self._waited += seconds
        if self._is_watch and self._is_terminal:
            time.sleep(1)  # so that each refresh can be read
        elif self._is_watch and self._waited > WATCH_IN_PIPE_SECONDS:
            raise Exit
        elif self._waited > 3600 * LONGEST_COMMAND_HOURS:
            raise Failure(f"the sandbox ended this command after {LONGEST_COMMAND_HOURS} hours")
        self._rehearsal.run(seconds)


class Shell:
    """Reads commands from standard input, and runs each against the simulated stack."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        self._rehearsal = rehearsal
        self._clock = _CommandClock(rehearsal)
        self._lines = Lines(self._prompt)

    def run(self) -> int:
        """Runs every command. Returns 0 at a terminal, and in a pipe the highest exit status."""
        show(wrapped(_INTRODUCTION, "dim"), stderr=True)
        failures: dict[int, int] = {}  # the exit status, by line
        rehearsal = self._rehearsal
        with isolated(rehearsal.stack, self._clock), closing(self._lines), closing(rehearsal):
            for line in self._commands():
                if status := self._status_of(line):
                    failures[line.number] = status
                if status == _INTERRUPTED and not self._lines.is_terminal:
                    return status
        if self._lines.is_terminal or not failures:
            return 0
        numbers = ", ".join(map(str, list(failures)[:_MOST_LINES_NAMED]))
        more = " and more" if len(failures) > _MOST_LINES_NAMED else ""
        where = f"line{'s' * (len(failures) > 1)} {numbers}{more}"
        cause = f"{counted(len(failures), 'command')} failed, on {where}"
        return report(Failure(cause, max(failures.values())))

    def _prompt(self) -> str:
        return f"sandbox {self._rehearsal.now():%H:%M:%S}> "

    def _commands(self) -> Iterator[Line]:
        while True:
            try:
                line = self._lines.next()
            except KeyboardInterrupt:
                if not self._lines.is_terminal:
                    raise
                show([""])
                continue
            if line is None or line.text in ("exit", "quit"):
                return
            if line.text and not self._lines.is_terminal:
                show(wrapped(line.text, "bold", first=self._prompt(), rest="    "), stderr=True)
            if line.text:
                yield line

    def _status_of(self, line: Line) -> int:
        """Runs a line. After `!`, it goes well if the command fails, but not for bad input."""
        words, must_fail, status = [], False, 0
        with recorded() as output, self._interruptible():
            try:
                words = line.words()
                must_fail = words[:1] == ["!"]
                self._run([self._expanded(word) for word in words[must_fail:]], line.document)
            except SystemExit as stop:
                status = int(stop.code or 0)
            except Exception as error:
                if os.environ.get("DUNNAGE_DEBUG") and not isinstance(error, Failure):
                    raise
                status = report(error)
        if words[:1] != ["expect"]:
            self._rehearsal.last_output = "".join(output)
        if self._rehearsal.is_interrupted:
            return _INTERRUPTED
        if must_fail and status == 0:
            return report(Failure("the command went well, and `!` says that it fails"))
        return 0 if must_fail and status == FAILED else status

    def _expanded(self, word: str) -> str:
        named = _NODE_OF.fullmatch(word)
        return self._rehearsal.node_of(named[1]) if named else word

    def _run(self, words: list[str], document: str | None) -> None:
        """Runs one command, which ends by raising SystemExit."""
        words = words[words[:1] == ["dunnage"] :]
        name, own, dunnage = words[0] if words else "help", _own(), _dunnage()
        if document is None and not self._lines.is_terminal:
            document = ""  # the rest of the script is not the command's to read
        if name in ("-h", "--help", "help", "?"):
            self._help(words[1:])
        elif name in own.commands:
            with reading(document):
                own.commands[name].main(words[1:], prog_name=name, obj=self._rehearsal, **_HELP)
        elif name == "sandbox" and words[1:] != ["--help"]:
            raise Failure("this is a sandbox already", BAD_INPUT)
        elif name in dunnage.commands or name.startswith("-"):
            words += self._prepare(name, words[1:], document)
            with reading(document):
                dunnage.main(words, prog_name="dunnage")
        else:
            close = suggestion(name, [*own.commands, *dunnage.commands]) or "; see `help`"
            raise Failure(f"there is no command {name[:40]}{close}", BAD_INPUT)

    def _prepare(self, name: str, arguments: Sequence[str], document: str | None) -> list[str]:
        """Readies the simulation for a command of `dunnage`, and returns options to add to it."""
        options: dict[str, Any] = {}
        if name in ("apply", "plan", "savings", "status"):
            command = _dunnage().commands[name]
            options = command.make_context(name, list(arguments), resilient_parsing=True).params
        is_watch = bool(options.get("watch"))
        self._clock.begin(is_watch=is_watch, is_terminal=self._lines.is_terminal)
        if name == "apply":
            with reading(document or ""):
                self._provide_for(options.get("files") or (), options.get("values") or ())
        is_what_if = options.get("live") and options.get("files") and not options.get("now")
        return ["--now", self._rehearsal.now().isoformat()] if is_what_if else []

    def _provide_for(self, paths: Sequence[str], assignments: Sequence[str]) -> None:
        """Creates what the classes in these files select. `apply` reports the files' faults."""
        values = dict(assignment.partition("=")[::2] for assignment in assignments)
        sources, _ = read_objects(paths)
        entries = (entry_of(source.document, values, strict=False) for source in sources)
        given = compile_config([entry.sound for entry in entries if entry and entry.sound])
        pools = {**self._rehearsal.config().pools, **given.pools}
        self._rehearsal.selected.provide(replace(given, pools=pools))

    def _help(self, words: list[str]) -> None:
        if words:
            self._run([*words, "--help"], None)
            return
        names = ", ".join(name for name in _dunnage().commands if name != "sandbox")
        show([plain("Dunnage's commands, with or without `dunnage`:", "bold")])
        show(wrapped(names, first="  ", rest="  "))
        show(["", plain("The sandbox's own:", "bold"), *commands.summary(_own().commands), ""])
        show(paragraphs(commands.SYNTAX))

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Has Ctrl-C end the block's command, but never in the middle of a simulated event."""
        rehearsal = self._rehearsal

        def interrupt(*_: object) -> None:
            was_interrupted, rehearsal.is_interrupted = rehearsal.is_interrupted, True
            if was_interrupted or not rehearsal.is_running:
                raise KeyboardInterrupt

        rehearsal.is_interrupted = False
        before = signal.signal(signal.SIGINT, interrupt)
        try:
            with suppress(KeyboardInterrupt):
                yield
        finally:
            signal.signal(signal.SIGINT, before)


@cache
def _dunnage() -> Any:
    return get_command(main.app)


@cache
def _own() -> Any:
    return get_command(commands.app)
