import pytest

from cellward.datasets import ncsrd
from cellward.datasets.ncsrd import FILE, fetch, split
from cellward.errors import CellwardError


def break_off(mirror, folder):
    mirror.cut_after = 100_000
    with pytest.raises(CellwardError, match="again to resume"):
        fetch(folder, base_url=mirror.url)
    assert not (folder / FILE).exists()
    mirror.cut_after = None


def assert_completes(mirror, folder):
    assert fetch(folder, base_url=mirror.url).read_bytes() == mirror.body
    assert [path.name for path in folder.iterdir()] == [FILE]


def test_a_download_follows_redirects_and_reports_progress(mirror, tmp_path):
    heard = []
    moved = mirror.url.replace("files", "moved/")
    path = fetch(tmp_path / "new", base_url=moved, progress=lambda *both: heard.append(both))
    assert path.read_bytes() == mirror.body
    assert path.stat().st_mode & 0o077 == 0
    assert heard[0] < heard[-1] == (len(mirror.body), len(mirror.body))


def test_a_complete_file_is_not_asked_for_again(mirror, tmp_path):
    assert_completes(mirror, tmp_path)
    assert_completes(mirror, tmp_path)
    assert mirror.ranges == [None]


@pytest.mark.parametrize("tag", ['"strong"', 'W/"weak"', None])
def test_a_truncated_download_resumes_where_it_stopped(mirror, tmp_path, tag):
    mirror.tag = tag
    break_off(mirror, tmp_path)
    break_off(mirror, tmp_path)
    assert_completes(mirror, tmp_path)
    assert mirror.ranges == [None, "bytes=100000-", "bytes=200000-"]


@pytest.mark.parametrize("fault", [{"honours_range": False}, {"misplaces": 10}])
def test_a_server_that_mishandles_ranges_still_gives_the_right_file(mirror, tmp_path, fault):
    break_off(mirror, tmp_path)
    vars(mirror).update(fault)
    assert_completes(mirror, tmp_path)


@pytest.mark.parametrize("honours_if_range", [True, False])
def test_a_changed_file_of_the_same_size_is_not_spliced(mirror, tmp_path, honours_if_range):
    break_off(mirror, tmp_path)
    mirror.body, mirror.tag = mirror.body.replace(b"1", b"2"), '"second"'
    mirror.honours_if_range = honours_if_range
    assert_completes(mirror, tmp_path)


@pytest.mark.parametrize("size", [50_000, 100_000, 200_000])
def test_without_a_tag_a_changed_file_is_known_by_its_size(mirror, tmp_path, size):
    mirror.tag = None
    break_off(mirror, tmp_path)
    mirror.body = mirror.body.replace(b"1", b"2")[:size]
    assert_completes(mirror, tmp_path)


def test_an_interruption_after_the_last_byte_loses_nothing(mirror, tmp_path):
    def interrupt(done, size):
        if done == size:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(tmp_path, base_url=mirror.url, progress=interrupt)
    assert_completes(mirror, tmp_path)
    assert mirror.ranges == [None, f"bytes={len(mirror.body)}-"]


def test_a_refusal_keeps_what_has_arrived(mirror, tmp_path):
    break_off(mirror, tmp_path)
    mirror.status = 503
    with pytest.raises(CellwardError, match="503"):
        fetch(tmp_path, base_url=mirror.url)
    mirror.status = 200
    assert_completes(mirror, tmp_path)
    assert mirror.ranges[-1] == "bytes=100000-"


def test_a_body_compressed_unasked_is_unpacked(mirror, tmp_path):
    mirror.compresses = True
    assert_completes(mirror, tmp_path)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"body": b"<html>Please sign in</html>"}, "other than the data set"),
        ({"body": b"x" * 1001}, "unlike the data set"),
        ({"body": b"_time,imeisv,attack\n1,", "tells_length": False}, "where the file ends"),
    ],
)
def test_a_doubtful_answer_never_gets_the_final_name(mirror, tmp_path, monkeypatch, fault, cause):
    monkeypatch.setattr(ncsrd, "LARGEST", 1000)
    vars(mirror).update(fault)
    with pytest.raises(CellwardError, match=cause):
        fetch(tmp_path, base_url=mirror.url)
    assert not (tmp_path / FILE).exists()


def test_a_second_download_into_the_folder_is_refused(mirror, tmp_path):
    def meanwhile(done, size):
        with pytest.raises(CellwardError, match="Another download"):
            fetch(tmp_path, base_url=mirror.url)

    assert fetch(tmp_path, base_url=mirror.url, progress=meanwhile).read_bytes() == mirror.body


def test_an_address_without_a_scheme_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(CellwardError, match="https://"):
        fetch(tmp_path, base_url="")
    assert not any(tmp_path.iterdir())


def test_a_damaged_file_is_not_split(tmp_path):
    (tmp_path / FILE).write_text("imeisv\n1\n")
    with pytest.raises(CellwardError, match="damaged"):
        split(tmp_path / FILE)
    assert [path.name for path in tmp_path.iterdir()] == [FILE]
