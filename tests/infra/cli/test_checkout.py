import io
import tarfile

import pytest

from wakeline.cli.actions.time_travel import unpack
from wakeline.contracts.history import FilesAtEvent

ABOUT = FilesAtEvent(seq=1, tree="0" * 40, description="the merged work", missing=())


def archive_of(members, kind=tarfile.SYMTYPE):
    """A member with a target is a link of this `kind`, and any other is an empty file."""
    archive = io.BytesIO()
    with tarfile.open(None, "w", archive, pax_headers={"comment": ABOUT.model_dump_json()}) as tar:
        for name, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (kind, target) if target else (tarfile.REGTYPE, "")
            tar.addfile(member)
    return io.BytesIO(archive.getvalue())


@pytest.mark.parametrize(
    "members",
    [
        [("../outside/new", None)],
        [("{outside}/new", None)],
        [("link", "../outside"), ("link/new", None)],
        [("link", "../outside"), ("link/new", "anywhere")],
        [("link", "../outside/new"), ("link", None)],
        [(".", "outside")],
    ],
)
def test_nothing_is_written_outside_the_folder(tmp_path, members):
    (outside := tmp_path / "outside").mkdir()

    with pytest.raises((ValueError, FileExistsError)):
        unpack(archive_of((name.format(outside=outside), target) for name, target in members), tmp_path / "out")

    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.GNUTYPE_SPARSE])
def test_a_kind_of_file_that_git_cannot_hold_is_refused(tmp_path, kind):
    with pytest.raises(ValueError, match="git cannot hold"):
        unpack(archive_of([("odd", "elsewhere")], kind), tmp_path)


def test_a_link_keeps_its_target_and_a_git_folder_is_left_out(tmp_path):
    assert unpack(archive_of([("link", "../elsewhere"), ("a/.GIT/config", None)]), tmp_path) == ABOUT

    assert [(path.name, str(path.readlink())) for path in tmp_path.iterdir()] == [("link", "../elsewhere")]
