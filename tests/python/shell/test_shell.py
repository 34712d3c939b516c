"""The resident shell: what lasts between calls, and what ends with one."""

import json
import tarfile

import ortet
import pytest
from support import GUESTS, PATIENCE


@pytest.fixture
def box(open_box):
    return open_box()


def out(box, code, **options):
    result = box.shell(code, **options)
    assert (result.ok, result.stderr) == (True, ""), str(result.error)
    return result.stdout


STATE = """
x=1; list=(a 'b c'); declare -A map=([k]=v); export E=exported; greet() { echo "hi $1"; }
mkdir -p sub; cd sub; umask 027; exec 7>log; set -o pipefail; shopt -s nullglob
"""
SHOW = """
echo $x "${list[1]}" ${map[k]} $(printenv E) $(greet you) $PWD $(/bin/pwd) $(umask) *.none
echo seven >&7; tail -1 log; false | true || echo pipefail
"""
SHOWN = "1 b c v exported hi you /home/user/sub /home/user/sub 0027\nseven\npipefail\n"


def test_a_new_shell_has_the_usual_surroundings(box):
    shown = out(box, "echo $PWD ~ $USER $(id -un) $LANG $# $0 $?; ls -A; command -v ls")
    assert shown == "/home/user /home/user user user C.UTF-8 0 bash 0\n/usr/bin/ls\n"
    assert (box.shell("").ok, box.shell("echo 1").value) == (True, None)


def test_state_lasts_forks_and_saves(box, runtime):
    out(box, STATE)
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    for copy in box.fork(), box.fork(fresh=True), loaded.fork(), box:
        assert out(copy, SHOW) == SHOWN
        out(copy, "x=2; cd /; unset -f greet")


def test_a_session_replays(open_box, tmp_path):
    codes = [STATE, SHOW, "echo $RANDOM $SRANDOM; date +%N; sleep 0.01 & seq 3 | shuf; exit 3"]
    with open_box(record=tmp_path / "journal") as box:
        results = [box.shell(code) for code in codes]
    again = ortet.replay(tmp_path / "journal")
    assert [(r.stdout, r.exit_code) for r in again] == [(r.stdout, r.exit_code) for r in results]


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("exit", 0),
        ("exit 3", 3),
        ("exit 259", 3),
        ("set -e; false", 1),
        ("set -e; f() { local x=inner; for i in 1; do eval 'ls /nope'; done; }; f >out 2>&1", 2),
        ("f() { local x=inner; while :; do x=temporary eval 'exit 4'; done; }; f </dev/null", 4),
        ("echo 'exit 5' > file; . ./file a b", 5),
        ("set -e; echo ${nope?}", 1),
        ("if then", 2),
        ("echo 'unclosed", 2),
        ("exec sh -c 'exit 6'", 6),
        ("exec nosuch", 127),
        ("exec >&- 2>/dev/null; exit 7", 7),
        ("set -n", 0),
    ],
)
def test_the_call_ends_and_the_shell_stays(box, code, status):
    for _ in range(3):
        result = box.shell(f"x=kept\n{code}\necho unreachable")
        assert (result.stdout, result.ok, result.rolled_back) == ("", status == 0, False)
        assert result.exit_code == status
        assert status == 0 or result.error.kind == "exit"
        after = 'false; echo "$x $# ${#FUNCNAME[@]} $SHLVL"; [ -e /dev/fd/10 ] || echo closed'
        assert out(box, after) == "kept 0 0 1\nclosed\n"


def test_the_exit_trap_belongs_to_its_call(box):
    for _ in range(2):
        result = box.shell("trap 'echo bye $?' EXIT; echo hi; (exit 2)")
        assert (result.stdout, result.exit_code) == ("hi\nbye 2\n", 2)
        assert out(box, "trap -p") == ""
    assert box.shell("trap 'exit 9' EXIT").exit_code == 9
    assert out(box, "f() { local v=inner; exit; }; trap 'echo $v' EXIT; f") == "inner\n"
    assert box.shell("set -e; trap 'echo failed' EXIT; false").stdout == "failed\n"
    assert out(box, "echo $?; trap '' EXIT") == "1\n"
    assert out(box, "trap -p; echo $-").count("e") == 0


def test_errors_name_their_line(box):
    for _ in range(2):
        result = box.shell("echo 1\nnosuch\necho $((1 / 0)) skipped\necho $LINENO")
        assert result.stdout == "1\n4\n"
        assert result.stderr.startswith("bash: line 2: nosuch: command not found\nbash: line 3:")


def test_background_jobs_are_waited_for(box):
    assert out(box, "(sleep 0.05; echo late; exit 5) & echo early") == "early\nlate\n"
    assert out(box, "wait $!; echo $?") == "5\n"
    assert out(box, "( (sleep 0.05; echo orphan) & ); coproc cat") == "orphan\n"
    assert out(box, "exec > >(sort | tee log) 2>&1; echo b; echo a >&2") == "a\nb\n"


@pytest.mark.parametrize(
    "code",
    [
        "while :; do :; done",
        "f() { local x=inner; sleep 1d; }; trap 'echo no' INT; f",
        "sleep 1d &",
        "read < <(sleep 1d)",
        "y=$(yes | wc -l)",
        "trap 'while :; do :; done' EXIT",
        "while :; do sleep 1d & wait; done",
    ],
)
def test_a_timeout_keeps_the_shell(box, code):
    out(box, "x=kept; sleep 0; yes | wc -l < /dev/null; cat /dev/null")
    result = box.shell(f"{code}\n", timeout=0.2)
    assert (result.error.kind, result.exit_code) == ("timeout", 124)
    assert out(box, "echo $x; jobs -r") == "kept\n"


def test_old_jobs_leave_the_table_and_keep_their_statuses(box):
    out(box, "(exit 7) & first=$!; for i in {1..300}; do (exit 1) & done")
    assert out(box, "jobs | wc -l; wait $first; echo $?") == "256\n7\n"


def test_runaway_recursion_is_a_result(box):
    out(box, "x=kept; f() { f; }")
    result = box.shell("f")
    assert (result.ok, result.rolled_back, "nesting level" in result.stderr) == (False, False, True)
    result = box.shell("""(e='eval $e'; eval $e); echo $? $x""")
    assert result.stdout == "139 kept\n"


def test_running_out_of_memory_is_rolled_back(open_box):
    box = open_box(limits=ortet.Limits(memory=8 << 20, timeout=PATIENCE))
    out(box, "x=kept")
    result = box.shell("while :; do x=$x$x; done")
    assert (result.error.kind, result.rolled_back) == ("memory", True)
    assert out(box, "echo $x | cat") == "kept\n"


def test_a_call_passes_for_a_script(box):
    assert out(box, 'main() { echo ran; }; [[ ${BASH_SOURCE[0]} == "$0" ]] && main') == "ran\n"
    assert box.shell("f() { nosuch; }; f").stderr == "bash: line 1: nosuch: command not found\n"


def test_inputs_become_variables(box):
    inputs = {"s": "a $(b) 'c'", "n": 2**70, "f": 0.1, "t": True, "e": None}
    inputs |= {"list": ["x y", 2, {"k": [1.0, None]}], "map": {"a b": "c"}}
    shown = out(box, 'printf "%s|" "$s" $n $f $t "$e" "${list[@]}" "${map[a b]}"', inputs=inputs)
    assert shown == f"a $(b) 'c'|{2**70}|0.1|true||x y|2|" + '{"k":[1.0,null]}|c|'
    for wrong, cause in ({"s": "a\0b"}, "NUL"), ({"UID": 0}, "readonly"):
        result = box.shell("echo ran", inputs=wrong)
        assert (result.stdout, result.exit_code, cause in result.stderr) == ("", 2, True)


def test_environment_and_standard_input(open_box):
    box = open_box(env={"TZ": "Asia/Tokyo", "HOME": "/tmp"})
    shown = out(box, "read -r first; echo $first ~; date -d @0 +%H; cat", stdin="a\nb\n")
    assert shown == "a /tmp\n09\nb\n"
    assert (
        out(box.fork(env={"NEW": "1"}), "printenv NEW HOME; date -d @0 +%H")
        == "1\n/home/user\n00\n"
    )


def test_a_script_saved_on_windows_runs(box):
    assert out(box, "\ufeffif true; then\r\n  echo ok\r\nfi\r\n") == "ok\n"


def test_random_numbers_differ_by_fork_and_follow_the_seed(open_box):
    def draws(box):
        out(box, ":")
        return [
            out(each, "echo $RANDOM$RANDOM $(echo $RANDOM$RANDOM)") for each in (box.fork(), box)
        ]

    assert len({*" ".join(draws(open_box()) + draws(open_box())).split()}) == 8
    assert draws(open_box(seed=1)) == draws(open_box(seed=1))


def test_every_command_starts(box):
    check = """
    for command in /bin/*; do
        case ${command##*/} in python* | node | tsc) continue ;; esac
        $command --version </dev/null &>/dev/null
        case $? in 126 | 127 | 1[3-9]? | 2??) echo $command ;; esac  # git's 129 is for usage
    done
    """
    assert out(box, check) == ""


def test_the_pack_carries_its_licences_pins_and_recipe():
    pack = GUESTS / "shell"
    assert json.loads((pack / "guest.json").read_bytes())["license"] == "GPL-3.0-or-later"
    assert "GNU GENERAL PUBLIC LICENSE" in (pack / "licenses/bash.txt").read_text()
    assert "[coreutils]\nsha256 = " in (pack / "sources.lock").read_text()
    with tarfile.open(pack / "recipe.tar") as recipe:
        assert "guests/shell/bash.py" in recipe.getnames()
    for name in "guest.wasm", "files.tar":
        assert b"/steps/" not in (pack / name).read_bytes()  # no path of the build's cache
