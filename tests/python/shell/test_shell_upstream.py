"""A quick sample of the suites that `make upstream-shell` runs."""

import sys

from support import ROOT, run

SAMPLE = {
    "bash:run-arith,run-comsub,run-func,run-heredoc,run-set-e,run-nameref": 6,
    "jq:onigtest,base64test,uritest": 3,
    "sed:*/eval.sh,*/compile-errors.sh,*/subst-options.sh": 3,
    "grep:pcre,pcre-utf8,symlink,epipe": 4,
    "gawk:getline2,gsubtest,pipeio1,status-close": 4,
    "coreutils:*/ls/rt-1.sh,*/split/lines.sh,*/cp/link.sh": 3,
    "git:t3501-*,t7001-*,t7060-*": 3,
}


def test_a_sample_of_each_suite_passes():
    output = run([sys.executable, ROOT / "tests/upstream/shell_suites.py", *SAMPLE])
    expected = [f"{tests.partition(':')[0]}: {count} passed" for tests, count in SAMPLE.items()]
    assert output.splitlines() == expected
