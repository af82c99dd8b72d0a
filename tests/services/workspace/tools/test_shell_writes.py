import pytest

from wakeline.services.workspace.tools.shell_writes import written_by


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
