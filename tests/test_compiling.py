from numba.core import config

from cellward.compiling import compiled


def double(number):
    return 2 * number


def test_a_function_is_cached_where_that_is_possible_and_runs_where_it_is_not(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert compiled()(double).stats.cache_path.startswith(str(tmp_path))
    (tmp_path / "file").touch()
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "file" / "nobody can write here"))
    uncached = compiled()(double)
    assert (uncached(4), uncached.stats.cache_path) == (8, None)
