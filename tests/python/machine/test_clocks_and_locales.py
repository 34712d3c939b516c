"""`TZ`, the locale's variables and the CPU clocks mean the same in every language."""

import ortet
import pytest

SUMMER, WINTER = 1720000000, 1704067200  # 2024-07-03 09:46:40 and 2024-01-01 00:00:00 in UTC
ZONES = {
    "America/New_York": ["05:46", "19:00"],
    ":Asia/Kathmandu": ["15:31", "05:45"],
    "Australia/Lord_Howe": ["20:16", "11:00"],
    "CET-1CEST,M3.5.0,M10.5.0/3": ["11:46", "01:00"],
    "AAA3BBB,J60,300": ["07:46", "21:00"],
    "XST5XDT": ["05:46", "19:00"],
    "<+0330>-3:30": ["13:16", "03:30"],
    "UTC+2": ["07:46", "22:00"],
    "No/Where": ["09:46", "00:00"],
}
CLOCK_TIMES = {
    "python": f"import time\nfor t in {SUMMER}, {WINTER}: print(time.ctime(t)[11:16])",
    "js": f"for (const t of [{SUMMER}, {WINTER}]) console.log(Date.prototype.toTimeString"
    ".call(new Date(t * 1000)).slice(0, 5))",
    "shell": f"date -d @{SUMMER} +%R; printf '%(%R)T\\n' {WINTER}",
}
EVERY_LANGUAGE = ["python", "js", pytest.param("shell", marks=pytest.mark.full)]

# Each prints the CPU seconds of a sleep, and then of a loop that lasts until they pass 0.05.
CPU_TIMES = {
    "python": """
import time
a = time.process_time(); time.sleep(0.3); b = time.process_time()
while time.process_time() < b + 0.05: pass
print(b - a, time.process_time() - b)""",
    "js": """
const since = (start) => process.cpuUsage(start).user / 1e6, a = process.cpuUsage();
await new Promise((done) => setTimeout(done, 300));
const asleep = since(a), b = process.cpuUsage();
while (since(b) < 0.05);
console.log(asleep, since(b))""",
    "shell": """
TIMEFORMAT=%U
spin='import time\nwhile time.process_time() < 0.05: pass'
{ time sleep 0.3; time python3 -c "$spin"; } 2>&1""",
}


@pytest.mark.parametrize("language", EVERY_LANGUAGE)
def test_tz_from_the_host(open_box, language):
    for zone, expected in ZONES.items():
        result = open_box(env={"TZ": zone}).run(CLOCK_TIMES[language], language=language).check()
        assert result.stdout.split() == expected, zone


@pytest.mark.full
def test_tz_is_exported_to_commands(open_box):
    code = f"""export TZ=Asia/Tokyo
        python3 -c 'import time; print(time.localtime({WINTER}).tm_hour)'
        node -p 'new Date({WINTER}e3).getHours()'"""
    assert open_box().shell(code).check().stdout == "9\n9\n"


def test_dates_and_intl_follow_process_env(box):
    code = """
const seen = [], show = (date) => seen.push(date.toISOString().slice(11, 19));
seen.push(new Date(0).toLocaleString());
process.env.TZ = 'America/New_York';
seen.push(new Date(0).toLocaleString(), `${new Date(0)}`);
seen.push(Intl.DateTimeFormat().resolvedOptions().timeZone);
show(new Date(2024, 2, 10, 2, 30)); show(new Date('2024-11-03T01:30')); show(new Date(1850, 0));
delete process.env.TZ;
[...seen, new Date(0).getTimezoneOffset()]"""
    assert box.js(code).check().value == [
        "1/1/1970, 12:00:00 AM",
        "12/31/1969, 7:00:00 PM",
        "Wed Dec 31 1969 19:00:00 GMT-0500 (Eastern Standard Time)",
        "America/New_York",
        *("07:30:00", "05:30:00", "04:56:02"),
        0,
    ]


@pytest.mark.parametrize("language", EVERY_LANGUAGE)
def test_cpu_clocks_count_only_work_and_replay(runtime, tmp_path, language):
    limits = ortet.Limits(timeout=120)
    with ortet.Sandbox(runtime=runtime, limits=limits, record=tmp_path / "journal") as box:
        shown = box.run(CPU_TIMES[language], language=language).check().stdout
    asleep, busy = map(float, shown.split())
    assert asleep < 0.15
    assert busy >= 0.05
    assert ortet.replay(tmp_path / "journal", runtime=runtime)[0].stdout == shown


def test_a_threads_time_is_its_own(open_box):
    code = """
import threading, time
def spin():
    while time.thread_time() < 0.2: pass
own, whole = time.thread_time(), time.process_time()
(thread := threading.Thread(target=spin)).start(); thread.join()
time.thread_time() - own, time.process_time() - whole"""
    own, whole = open_box().python(code).check().value
    assert own < 0.1 < whole


def test_a_childs_time_is_not_its_parents(open_box):
    code = """
import os, subprocess, sys
before = os.times()
subprocess.run([sys.executable, '-c', 'import time\\nwhile time.process_time() < 0.3: pass'])
after = os.times()
after.user - before.user, after.children_user - before.children_user"""
    own, children = open_box().python(code).check().value
    assert own < 0.15 < children


@pytest.mark.parametrize(
    ("language", "read", "spin"),
    [
        ("python", "__import__('time').process_time()", "while {} < 0.05: pass"),
        ("js", "process.cpuUsage().user / 1e6", "while ({} < 0.05);"),
    ],
)
def test_a_cpu_clock_does_not_go_back_in_a_loaded_snapshot(open_box, runtime, language, read, spin):
    box = open_box()
    box.run(spin.format(read), language=language).check()
    with ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime).fork() as again:
        assert again.run(read, language=language).check().value >= 0.05


def test_javascript_follows_the_locale_that_the_environment_asks_for(open_box):
    box = open_box(env={"LANG": "de_DE.UTF-8"})
    assert box.js("(1234.5).toLocaleString()").value == "1.234,5"
    lacking = open_box(env={"LANG": "cy_GB.UTF-8"}).js("(1234.5).toLocaleString()")
    assert "'cy-GB', from LANG" in lacking.error.message
    assert box.js("(1234.5).toLocaleString('en-US')").value == "1,234.5"
    assert open_box(env={"LANG": "C.UTF-8"}).js("(1234.5).toLocaleString()").value == "1,234.5"


@pytest.mark.full
def test_in_the_shell_an_unset_locale_is_c_and_a_missing_one_is_refused(open_box):
    code = """x=é; echo ${#x}; printf é | LC_ALL=C.utf8 wc -m; printf é | env -u LANG wc -m
        (unset LANG; echo ${#x}); LC_ALL=de_DE.UTF-8"""
    result = open_box().shell(code).check()
    assert result.stdout.split() == ["1", "1", "2", "2"]
    assert "cannot change locale (de_DE.UTF-8)" in result.stderr


@pytest.mark.full
def test_pythons_children_get_utf8(open_box):
    code = "import subprocess; subprocess.check_output('printf é | wc -m', shell=True)"
    assert open_box().python(code).check().value == b"1\n"
