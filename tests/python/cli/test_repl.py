"""`ortet repl` on a real terminal, and the help, manual and completion of every command."""

import os
import pty
import re
import select

import pytest
from command_line import ORTET, cli, commands
from support import BUILD, PATIENCE, ROOT, run

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

UP, LEFT, HOME, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x01", "\x03", "\x04"
PROMPT = r"(?:[a-z]+(?: \[fork \d+\])?>|\.{3,}) $"


class Terminal:
    def __init__(self, *options):
        env = {**os.environ, "TERM": "xterm", "LANG": "C", "ORTET_HISTORY": "history"}
        self.pid, self.fd = pty.fork()
        if not self.pid:
            os.execvpe("env", ["env", "--default-signal=INT", ORTET, "repl", *options], env)
        self.read()

    def read(self, until=r"\n" + PROMPT):
        seen = b""
        while not re.search(until, text := seen.decode(errors="replace").replace("\r", "")):
            assert select.select([self.fd], [], [], PATIENCE)[0], text
            seen += os.read(self.fd, 4096)
        self.prompt = text.rpartition("\n")[2]
        return text

    def press(self, keys):
        os.write(self.fd, keys.encode())

    def enter(self, keys):
        """What is shown between the typed line and the next prompt."""
        self.press(keys + "\r")
        return self.read().partition("\n")[2].rpartition("\n")[0]

    def close(self, keys=CTRL_D):
        self.press(keys)
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        os.close(self.fd)
        return status


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    assert opened.close() == 0


def test_values_output_errors_and_input(terminal):
    assert terminal.prompt == "python> "
    assert terminal.enter("x = 'né'") == ""
    assert terminal.enter("print(x, end=''); x * 2") == "né\n'néné'"
    assert terminal.enter("1 / 0").endswith("ZeroDivisionError: division by zero")
    assert terminal.enter("print('\\x1b[2J')") == r"\x1b[2J"
    terminal.press("input('Name' + '? ').upper()\r")
    terminal.read(r"Name\? ")
    assert terminal.enter("ada") == "'ADA'"
    assert "exit status 3" in terminal.enter("import sys; sys.exit(3)")


def test_editing_and_history():
    first = Terminal()
    assert first.enter(f"2 + 3{LEFT}4{HOME}1") == "55"
    assert first.enter(f"{UP} + 1") == "56"
    assert first.close() == 0
    second = Terminal()
    assert second.enter(UP + UP) == "55"
    assert second.close(":quit\r") == 0


@pytest.mark.parametrize(
    ("language", "lines", "shown"),
    [
        ("python", ["for n in (1, 2):", "\tprint(n)", ""], "1\n2"),
        ("python", ["len('''a", "", "b''') + \\", "sum([1,", "2])"], "7"),
        (
            "js",
            ["[1, 2].map(n => {", "/* )", "*/ return /\\(/.test(`", "(`) + n })"],
            "[ 2, 3 ]",
        ),
    ],
)
def test_code_of_several_lines(terminal, language, lines, shown):
    terminal.enter(f":{language}")
    for line in lines[:-1]:
        assert terminal.enter(line) == "" and terminal.prompt.startswith("...")
    assert terminal.enter(lines[-1]) == shown and terminal.prompt == f"{language}> "


def test_languages_keep_their_state_and_share_files(terminal):
    terminal.enter("x = open('note', 'w').write('hi')")
    terminal.enter(":lang JavaScript")
    assert terminal.enter("require('fs').readFileSync('note', 'utf8')") == "'hi'"
    assert "cobol" in terminal.enter(":cobol") and terminal.prompt == "js> "
    terminal.enter(":py")
    assert terminal.enter("x") == "2"


def test_fork_back_save_and_load(terminal):
    terminal.enter("x = 1")
    assert "nothing to go back to" in terminal.enter(":back")
    terminal.enter(":fork")
    assert terminal.prompt == "python [fork 1]> "
    terminal.enter("x = 2")
    assert "takes a name" in terminal.enter(":save")
    assert "saved my state" in terminal.enter(":save my state ")
    terminal.enter(":back")
    assert terminal.enter("x") == "1" and terminal.prompt == "python> "
    terminal.enter(":load my state")
    assert terminal.enter("x") == "2"
    assert cli("run", "--session", "my state", "-pc", "x")[1] == "2\n"


def test_ctrl_c_stops_the_run_or_drops_the_line_and_not_the_program(terminal):
    for count in "1", "2":
        terminal.press(f"x = {count}; print('g' + 'o'); any(False for _ in iter(int, 1))\r")
        terminal.read("go\n")
        terminal.press(CTRL_C)
        assert "the run was interrupted" in terminal.read()
        assert terminal.enter("x") == count
    # Some of these come while the editor is still busy with the keys before.
    for _ in range(20):
        terminal.enter("x = [")
        terminal.press("9" * 40)
        terminal.read("99")
        terminal.press(CTRL_C)
        terminal.read()
        assert terminal.prompt == "python> " and terminal.enter("x") == "2"


@pytest.mark.parametrize("language", ["js", pytest.param("ts", marks=pytest.mark.full)])
def test_open_brackets_comments_and_templates_go_on(language):
    typed = "const a = [1,\n2]; /* x\n*/ const t = `a\nb`; function f() {\nreturn a.length }\n"
    _, out, err = cli("repl", "--lang", language, input=typed + "f(1 2, {\nf() + t.length\n")
    assert out == "5\n" and err.count("SyntaxError") == 1


@pytest.mark.parametrize("language", ["js", pytest.param("ts", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "wrong", ["'open", "import { absent } from 'fs'", "f(1 2, { // end of input", "break out"]
)
def test_wrong_javascript_is_not_taken_for_unfinished(language, wrong):
    assert cli("repl", "--lang", language, input=f"{wrong}\n6 * 7\n")[1] == "42\n"


@pytest.mark.full
def test_open_constructs_of_the_shell_go_on():
    pieces = {
        "if true; then\necho a\nfi": "a",
        "echo 'b\nc'": "b\nc",
        'echo "d\ne"': "d\ne",
        "a=(f\ng); echo ${a[1]}": "g",
        "cat <<END\nh\nEND": "h",
        "echo $(echo i\n) `echo j\n` $((1 +\n2))": "i j 3",
        "echo k |\ncat": "k",
        "fi 'end of file'\necho l": "l",
    }
    _, out, err = cli("repl", "--lang", "shell", input="\n".join(pieces) + "\n")
    assert out == "\n".join(pieces.values()) + "\n" and err.count("syntax error") == 1


def test_wrong_code_that_quotes_a_parser_is_not_taken_for_unfinished():
    _, out, err = cli("repl", input="'end of file' )\n6 * 7\n")
    assert out == "42\n" and "SyntaxError" in err


def test_from_a_pipe_and_in_a_session():
    typed = "\ufeffdef f():\r\n  return 42\r\n\r\n:save\r\n:save ./s\r\nif f():\r\n  print('end')"
    assert cli("repl", "--session", "s", input=typed)[:2] == (0, "end\n")
    assert cli("repl", "--session", "s", input="f()\n") == (0, "42\n", "")
    assert cli("repl", "--lang", "cobol")[0] == 2


def test_every_command_has_help_with_examples_and_is_in_the_manual():
    manual = (BUILD / "share/man/man1/ortet.1").read_text()
    assert {"run", "repl", "replay", "inspect", "guests"} <= set(commands())
    for command in commands():
        status, output, _ = cli(command, "--help")
        assert status == 0 and f"ortet {command}" in output.partition("Examples:\n")[2]
        assert f"Usage: ortet {command}" in manual


def complete(*words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
    _ortet "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    return run(["bash", "-c", script, ROOT / "cli/completion.bash", ORTET, *words]).split()


def test_completion():
    assert complete("") == commands()
    assert complete("rep") == ["repl", "replay"]
    assert complete("run", "--se") == ["--seed", "--session"]
    assert complete("repl", "--lang", "py") == ["python"]
    assert complete("run", "a.py", "") == []
