"""git with the host's repositories: on mounts, and over HTTP. data/shell-tools.txt has the rest."""

import os
import subprocess

import ortet
import pytest
from http_mock import Mock, redirect, response

PLAIN = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments, **options):
    command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", *arguments]
    options = {"env": PLAIN, **options}
    return subprocess.run(command, cwd=folder, capture_output=True, check=True, **options).stdout


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    files = {"a.py": "one\n", "b.py": "two\n", ".gitignore": "*.log\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))  # older than the index, which git would else distrust
    for command in "init -b main", "add .", "commit -m first", "gc":
        git(folder, *command.split())
    return folder


def test_a_commit_in_an_overlay_reaches_the_host_when_applied(open_box, repository):
    box = open_box(mounts=[ortet.Mount(repository, "/work", "overlay")])
    code = "cd /work; echo more >> a.py; echo x > run.log; git add -A; git commit -m second"
    box.shell(code).check()
    assert git(repository, "log", "--format=%s") == b"first\n"
    assert not [each for each in box.files.changes() if each.path.endswith(".pack")]
    assert [each.path for each in box.files.apply()] == ["/work/run.log"]
    assert git(repository, "log", "--format=%s by %an") == b"second by user\nfirst by Ada\n"
    assert git(repository, "show", "HEAD:a.py") == b"one\nmore\n"
    assert git(repository, "status", "--short", "--ignored") + git(repository, "fsck") == b""


@pytest.mark.parametrize("mode", ["ro", "overlay", "rw"])
def test_status_trusts_the_hosts_index(open_box, repository, mode):
    box = open_box(mounts=[ortet.Mount(repository, "/work", mode)])
    result = box.shell("cd /work; git diff-files --quiet && git status --short").check()
    assert (result.stdout, result.changes) == ("", [])
    # Only the time of the change tells these two apart.
    (repository / "b.py").rename(repository / "a.py")
    assert box.shell("git status --short").stdout == " M a.py\n D b.py\n"


def test_git_works_on_a_writable_mount(open_box, repository):
    box = open_box(mounts=[ortet.Mount(repository, "/work", "rw")])
    code = "cd /work && git switch -c fix && git rm b.py && git commit -m second && git gc"
    box.shell(code).check()
    assert git(repository, "log", "--format=%s", "fix") == b"second\nfirst\n"
    assert git(repository, "status", "--short") + git(repository, "fsck") == b""


@pytest.fixture
def remote(repository):
    """The host's `git http-backend`, which takes pushes from those with the password."""

    def serve(request):
        if "receive-pack" in request.target and request.values("authorization") != ["Basic YTpi"]:
            return response(status="401 Unauthorized", headers=["WWW-Authenticate: Basic"])
        path, _, query = request.target.partition("?")
        env = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in request.headers}
        env |= {"GIT_PROJECT_ROOT": str(repository.parent), "GIT_HTTP_EXPORT_ALL": "1"}
        env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": request.method}
        env |= {"CONTENT_TYPE": env.get("HTTP_CONTENT_TYPE", ""), "REMOTE_USER": "a"}
        reply = git(repository, "http-backend", env=PLAIN | env, input=request.body)
        head, _, body = reply.partition(b"\r\n\r\n")
        return response(body, headers=head.decode().split("\r\n"))

    with Mock() as mock:
        services = "info/refs", "git-upload-pack", "git-receive-pack"
        mock.routes = {f"/project/{service}": serve for service in services}
        mock.routes["/old/info/refs"] = redirect("/project/info/refs?service=git-upload-pack")
        mock.routes["/none/info/refs"] = response(status="404 Not Found")
        yield mock


@pytest.mark.parametrize("version", [0, 2])
def test_clone_fetch_and_push_go_through_the_gate(open_box, repository, remote, version):
    box = open_box(policy={"http": {"allow": [remote.url]}}, env={"U": remote.url})
    box.shell(f"git config --global protocol.version {version}")
    assert box.shell("git clone --depth 1 $U/old copy && cd copy && cat a.py").stdout == "one\n"
    git(repository, "commit", "--allow-empty", "-m", "second")
    assert box.shell("git pull -q --unshallow && git log --format=%s").stdout == "second\nfirst\n"
    # More than git sends in one piece.
    box.shell("head -c 1200000 /dev/urandom > big; git add big; git commit -m third").check()
    assert "could not read Username" in box.shell("git push $U/project HEAD:new").stderr
    box.shell("git push ${U/:\\/\\//://a:b@}/project HEAD:new").check()
    assert git(repository, "cat-file", "-s", "new:big") == b"1200000\n"
    assert "not found" in box.shell("git ls-remote $U/none").stderr


def test_git_reaches_nothing_without_a_policy(open_box, remote):
    box = open_box(env={"U": remote.url})
    for url, cause in ("$U/project", "HTTPDenied"), ("git${U#http}/project", "only by http"):
        result = box.shell(f"git clone {url}")
        assert (result.exit_code, cause in result.stderr) == (128, True), result.stderr
    assert remote.saw_no_connection()
