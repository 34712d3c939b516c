"""diff() and apply() leave out what git ignores, and guard what git would run."""

import errno
import os
import random
import shutil
import subprocess

import ortet
import pytest


def git(root, *words):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "XDG_CONFIG_HOME": os.devnull}
    command = ["git", "-C", root, *settings, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout


def fill(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def over(root):
    return ortet.Sandbox(mounts=[ortet.Mount(root, "/home/user/repo", "overlay")])


def run(box, code):
    box.python(f"import os, shutil; os.chdir('/home/user/repo')\n{code}").check()


def names(changes):
    return [change.path.removeprefix("/home/user/repo/") for change in changes]


@pytest.fixture
def repo(tmp_path):
    fill(tmp_path, {".gitignore": "*.pyc\nbuild/\n*.log\n", "pkg/a.py": "a\n", "kept.log": "1\n"})
    git(tmp_path, "init")
    git(tmp_path, "add", "--force", ".")
    git(tmp_path, "commit", "--message=first")
    fill(tmp_path, {"pkg/a.pyc": "old", "build/old.o": "old"})
    return tmp_path


@pytest.fixture
def home(repo, tmp_path_factory, monkeypatch):
    """The folder that holds the repository, reached through a link."""
    ortet.Sandbox().close()  # so that the runtime has found its cache
    link = tmp_path_factory.mktemp("home") / "user"
    link.symlink_to(repo.parent)
    monkeypatch.setenv("HOME", str(link))


def test_ignored_files_stay_in_the_overlay_and_are_reported(repo):
    with over(repo) as box:
        for name in ("pkg/a.py", "pkg/a.pyc", "kept.log", "new/b.py", "new/b.pyc", "cache/x"):
            box.files.write(f"repo/{name}", "new\n")
        box.files.write("repo/cache/.gitignore", "*\n")
        run(box, "shutil.rmtree('build')")
        left = ["build", "build/old.o", "cache", "cache/.gitignore", "cache/x", "new/b.pyc"]
        left.append("pkg/a.pyc")
        assert names(box.files.ignored()) == left
        shown = [line[6:] for line in box.files.diff().splitlines() if line.startswith("+++ ")]
        assert shown == ["kept.log", "new/b.py", "pkg/a.py"]
        assert "new/b.pyc" in box.files.diff(ignored=True)
        assert names(box.files.apply()) == left
        assert git(repo, "status", "--short") == " M kept.log\n M pkg/a.py\n?? new/\n"
        assert os.listdir(repo / "new") == ["b.py"] and (repo / "pkg/a.pyc").read_text() == "old"

        saved = box.snapshot().to_bytes()
    mounts = [ortet.Mount(repo, "/home/user/repo", "overlay")]
    with ortet.Snapshot.from_bytes(saved).fork(mounts=mounts) as box:
        assert box.files.read("repo/new/b.pyc") == b"new\n"
        assert box.files.apply(ignored=True) == []
    assert (repo / "new/b.pyc").read_text() == "new\n" and not (repo / "build").exists()


def test_what_is_left_out_can_be_removed_and_frees_its_room(repo):
    limits = ortet.Limits(disk=1 << 20)
    with over(repo) as base, base.fork(limits=limits) as box:
        for _ in range(4):
            box.files.write("repo/new/deep/a.py", os.urandom(8))
            box.files.write("repo/new/deep/big.log", bytes(700_000))
            assert names(box.files.apply()) == ["new/deep/big.log"]
            with pytest.raises(ortet.LimitError, match="disk limit"):
                box.files.write("other", bytes(700_000))
            box.files.remove("repo/new/deep/big.log")
            assert box.files.changes() == []


@pytest.mark.parametrize(
    ("code", "gone", "there"),
    [
        ("os.rename('pkg/a.py', 'build/a.py')", "pkg/a.py", "build/a.py"),
        ("os.rename('pkg/a.pyc', 'pkg/b.txt')", "pkg/a.pyc", "pkg/b.txt"),
        ("os.rename('pkg', 'lib')", "pkg", "lib/a.pyc"),
        ("os.makedirs('x/build'); os.rename('pkg', 'x/build/p')", "pkg", "x/build/p/a.py"),
        ("shutil.rmtree('pkg')", "pkg", "build/old.o"),
        ("open('n.log', 'w').close(); os.link('n.log', 'n.txt')", "none", "n.log"),
    ],
)
def test_a_change_that_needs_an_ignored_one_applies_whole(repo, code, gone, there):
    with over(repo) as box:
        run(box, code)
        assert box.files.apply() == []
    assert not (repo / gone).exists() and (repo / there).exists()


@pytest.mark.parametrize("index", ["2", "3", "4", "split", "damaged", "absent"])
def test_a_tracked_file_is_never_left_out(repo, index):
    fill(repo, {"later": ""})
    if index == "3":
        git(repo, "add", "--intent-to-add", "later")
    if index in "234":
        git(repo, "update-index", "--index-version", index)
    elif index == "split":
        git(repo, "update-index", "--split-index")
    elif index == "damaged":
        (repo / ".git/index").write_bytes((repo / ".git/index").read_bytes()[:100])
    else:
        (repo / ".git/index").unlink()
    with over(repo) as box:
        for name in ("kept.log", "new.log", "pkg/a.pyc"):
            box.files.write(f"repo/{name}", "new")
        assert names(box.files.ignored()) == ["new.log"] + ["pkg/a.pyc"] * (index in "234")


@pytest.mark.parametrize("seed", range(25))
def test_patterns_mean_what_they_do_to_git(tmp_path, seed):
    chance = random.Random(seed)
    parts = ["a", "b", "c.x", "*", "**", "*.x", "?", "[ab]", "[!a]*", "\\#d", "e\\ "]

    def rules():
        lines = [
            chance.choice(["", "", "!", "/", "!/", "#"])
            + "/".join(chance.choices(parts, k=chance.randint(1, 3)))
            + chance.choice(["", "", "/", "  "])
            for _ in range(4)
        ]
        return chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n", "\n\n"]).join(lines)

    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    files = {folder + name: "" for folder in folders for name in ("c.x", "f", "#d", "e ")}
    files |= {folder + ".gitignore": rules() for folder in ("", "a/")}
    git(tmp_path, "init")
    with over(tmp_path) as box:
        for name, text in files.items():
            box.files.write(f"repo/{name}", text)
        ours = set(names(box.files.ignored())) & files.keys()
        box.files.apply(ignored=True)
    theirs = git(tmp_path, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    assert ours == set(theirs.split("\0")[:-1])


def test_reading_the_rules_makes_no_conflict(repo):
    with over(repo) as box:
        box.files.write("repo/x.log", "")
        box.files.apply()
        fill(repo, {".gitignore": "other\n"})
        box.files.write("repo/.gitignore", "mine\n")
        assert box.files.apply() == []


def test_too_many_patterns_are_refused(repo):
    with over(repo) as box:
        box.files.write("repo/.gitignore", "*z\n" * (6 << 20))
        with pytest.raises(ortet.LimitError, match="too many patterns"):
            box.files.diff()


@pytest.mark.parametrize(
    "files",
    [
        [".git/hooks/pre-commit"],
        [".git/config"],
        [".git/commondir"],
        [".git/rebase-merge/git-rebase-todo"],
        [".git/modules/m/HEAD", ".git/modules/m/objects/o", ".git/modules/m/config"],
        ["pkg/.git"],
        ["pkg/.GIT/config"],
        ["bare/HEAD", "bare/objects/o", "bare/refs/r"],
        [".husky/pre-commit"],
        ["shared.gitconfig"],
    ],
)
def test_apply_refuses_what_the_hosts_git_would_run(repo, files):
    git(repo, "config", "core.hooksPath", ".husky")
    git(repo, "config", "include.path", "../shared.gitconfig")
    with over(repo) as box:
        for name in ["pkg/a.py", *files]:
            box.files.write(f"repo/{name}", "# new\n")
        with pytest.raises(OSError, match="nothing was applied.*hooks or config") as caught:
            box.files.apply()
        assert caught.value.errno == errno.EPERM and (repo / "pkg/a.py").read_text() == "a\n"
        box.files.apply(git_config=True)
    assert (repo / files[-1]).read_text() == "# new\n"


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("[core]\nhooksPath = {repo}/checks/", "checks/pre-commit"),
        ("[core]\r\n\thookspath = ./checks # shared\r", "checks/pre-commit"),
        ('[core] hooksPath = "my #1" ; shared', "my #1/pre-commit"),
        ("[core]\nhooksPath = .", "pre-commit"),
        ("[core]\nhooksPath = {repo}/pkg/..", "post-checkout"),
        ("[include]\nPath = ../more", "more"),
        ("[include]\npath = more", ".git/more"),
        ("[include]\npath = {repo}/more", "more"),
        ("[core]\nhooksPath = ~/{repo.name}/checks", "checks/pre-commit"),
        ("[include]\npath = ~/{repo.name}/more", "more"),
        ("[core]\nhooksPath = ../{repo.name}/pkg/.././/checks", "checks/pre-commit"),
    ],
)
def test_the_configuration_may_name_them_in_any_way(repo, config, name, home):
    with (repo / ".git/config").open("a") as file:
        print(config.format(repo=repo), "# hooksPath = pkg", sep="\n", file=file)
    with over(repo) as box:
        box.files.write("repo/pkg/a.py", "new")
        box.files.apply()
        box.files.write(f"repo/{name}", "# new\n")
        with pytest.raises(OSError, match="belongs to git's hooks or configuration"):
            box.files.apply()


@pytest.mark.parametrize(
    ("files", "links", "name"),
    [
        ({"conf/a": "[core]\nhooksPath = checks"}, {}, "checks/pre-commit"),
        ({"conf/a": "[include]\npath = a\npath = b"}, {}, "conf/b"),
        (
            {"conf/a": '[includeIf "x"] path = ../b', "b": "[core] hooksPath = c"},
            {},
            "c/update",
        ),
        ({".git/config.worktree": "[core]\nhooksPath = checks"}, {}, "checks/pre-commit"),
        ({"real/a": "[core]\nhooksPath = checks"}, {"conf": "real"}, "checks/pre-commit"),
        ({"checks/x": ""}, {".git/hooks": "../checks"}, "checks/pre-commit"),
        ({"lint.sh": "", ".git/hooks/x": ""}, {".git/hooks/pre-push": "../../lint.sh"}, "lint.sh"),
    ],
)
def test_the_hosts_includes_and_links_are_followed(repo, files, links, name):
    git(repo, "config", "include.path", "../conf/a")
    shutil.rmtree(repo / ".git/hooks", ignore_errors=True)
    fill(repo, files)
    for link, target in links.items():
        (repo / link).symlink_to(target)
    with over(repo) as box:
        box.files.write("repo/pkg/a.py", "new")
        box.files.apply()
        box.files.write(f"repo/{name}", "# new\n")
        with pytest.raises(OSError, match="belongs to git's hooks or configuration"):
            box.files.apply()


@pytest.mark.parametrize("name", ["tools", ".git/rebase-merge"])
def test_a_link_on_the_way_to_them_is_refused(repo, name):
    git(repo, "config", "core.hooksPath", "tools/hooks")
    with over(repo) as box:
        run(box, f"os.symlink('pkg', '{name}')")
        with pytest.raises(OSError, match=f"{name} belongs to git's hooks or configuration"):
            box.files.apply()


def test_the_rest_of_git_is_applied_but_is_in_no_diff(repo):
    with over(repo) as box:
        for name in (".git/refs/heads/config", ".git/refs/heads/x.log", "hooks/a", "pkg/config"):
            box.files.write(f"repo/{name}", git(repo, "rev-parse", "HEAD"))
        assert ".git/" not in box.files.diff() and "hooks/a" in box.files.diff()
        assert box.files.apply() == []
    assert {"config", "x.log"} < set(git(repo, "branch").split())


# A folder from which files are only removed holds nothing of the sandbox's own.


@pytest.mark.parametrize("name", [".git/config", ".git/hooks/pre-commit", "sub/.git/hooks/a/b"])
def test_apply_refuses_to_remove_them_too(repo, name):
    fill(repo, {name: "# a check\n"})
    with over(repo) as box:
        run(box, f"os.remove('{name}')")
        assert box.files.diff() == ""
        with pytest.raises(OSError, match=f"{name} belongs to git's hooks or configuration"):
            box.files.apply()
    assert (repo / name).exists()


def test_a_removal_is_judged_by_the_rules_of_its_folders(repo):
    fill(repo, {"pkg/.gitignore": "*.tmp\n!b.pyc\n", "pkg/a.tmp": "", "pkg/b.pyc": ""})
    with over(repo) as box:
        run(box, "for name in 'build/old.o', 'pkg/a.tmp', 'pkg/b.pyc': os.remove(name)")
        assert names(box.files.apply()) == ["build/old.o", "pkg/a.tmp"]
    assert sorted(os.listdir(repo / "pkg")) == [".gitignore", "a.py", "a.pyc", "a.tmp"]
