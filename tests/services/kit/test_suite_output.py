import pytest

from wakeline.services.kit.suite_output import likely_cause


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Error: connect ECONNREFUSED 127.0.0.1:6379", "A server is missing (127.0.0.1:6379)."),
        ("psycopg.OperationalError: connection failed: Connection refused", "A server is missing."),
        ("Error: getaddrinfo EAI_AGAIN api.example.com", "The sandbox has no network (api.example.com)."),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", "The sandbox has no network."),
        ("E   ModuleNotFoundError: No module named 'freezegun'", "A dependency is missing (freezegun)."),
        ("Cannot find module '@scope/ui' from 'a.test.js'", "A dependency is missing (@scope/ui)."),
        ("cannot load such file -- rack/test (LoadError)", "A dependency is missing (rack/test)."),
        ("E   KeyError: 'DATABASE_URL'", "A variable is missing (DATABASE_URL)."),
        ("ImproperlyConfigured: Set the SECRET_KEY environment variable", "A variable is missing (SECRET_KEY)."),
        ("OSError: [Errno 30] Read-only file system: '/usr/lib/x'", "Toolchains are read-only."),
        ("sh: 1: protoc: not found", "A program is missing (protoc)."),
        ("Error: spawn ffmpeg ENOENT", "A program is missing (ffmpeg)."),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/a.csv'", "A file is missing (data/a.csv)."),
        ("Error: ENOENT: no such file or directory, open 'dist/index.js'", "A file is missing (dist/index.js)."),
        ("E   KeyError: 'total'", None),
        ("E   assert 6 == 5", None),
    ],
)
def test_a_failures_output_names_what_the_sandbox_lacks(output, cause):
    found = likely_cause(f"collected 2 items\n{output}\n1 failed")

    assert found.startswith(cause) if cause else found is None
