import pytest

from wakeline.services.workspace.tools.shell_writes import needs_a_scan, written_by


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("cat > a.env <<'EOF'\nrm b > c\nEOF", ["a.env"]),
        ("cat <<EOF > 'a b'\nx\nEOF\nrm c", ["a b", "c"]),
        ("mkdir -p lib && cd lib && printf x > a.py", ["lib/a.py"]),
        ("mkdir -p lib && cat > lib/a.py <<EOF\nx\nEOF", ["lib/a.py"]),
        ("mkdir -p lib && cat <<EOF > lib/a.py\nx\nEOF", ["lib/a.py"]),
        ("echo x > a && echo y > b; echo z | tee -a c", ["a", "b", "c"]),
        ("sed -i.bak s/a/b/ a; sed s/a/b/ b", ["a"]),
        ("mv src/a.py lib", ["lib", "lib/a.py"]),
        ("mkfifo pipe; git add -f a; git add b", ["pipe", "a"]),
        ("python3 -c \"open('a', 'w').write(open('b').read())\"", ["a"]),
        ("python - <<EOF\nPath('a').write_text('')\nEOF", ["a"]),
        ("pytest > results.txt 2>&1; gcc -o app a.c; make 2> errors", []),
        ("touch done; echo ran >> runs; cat a >> b", ["b"]),
        ("echo x > $OUT; echo x >&2; echo x 2> errors; rm *.tmp", []),
    ],
)
def test_only_what_a_command_writes_by_hand_counts(command, paths):
    assert [each.path for each in written_by(command)] == paths


@pytest.mark.parametrize("command", ["ln a b", "ln -f a b", "cp -al a b", "cp -r --link a b", "python -c 'os.link(a)'"])
def test_a_command_that_may_make_a_hard_link_is_recognised(command):
    assert needs_a_scan(command, 0, 100)


@pytest.mark.parametrize("command", ["ln -sf a b", "cp a b; ls -l", "cp my-list b", "grep link a", "os.unlink(a)"])
def test_other_commands_need_no_full_scan(command):
    assert not needs_a_scan(command, 0, 100)


def test_a_scan_follows_any_command_beside_which_it_is_quick():
    runs = [(1, 100), (3, 100), (3, 50_000), (12, 50_000)]
    assert [needs_a_scan("make", *run) for run in runs] == [False, True, False, True]
