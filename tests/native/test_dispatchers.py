import numba

from bayes_pp.native.dispatchers import cached_jit


def double(x):
    return 2 * x


def test_an_entry_is_used_unless_it_is_damaged_or_its_sources_or_settings_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYES_PP_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "source.py"
    source.write_text("first")

    def cache_hits():
        compiled = cached_jit([source])(double)
        assert compiled(21) == 42
        return sum(compiled.stats.cache_hits.values())

    assert [cache_hits(), cache_hits()] == [0, 1]
    [entry] = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    assert [cache_hits(), cache_hits()] == [0, 1]
    source.write_text("second")
    assert [cache_hits(), cache_hits()] == [0, 1]
    monkeypatch.setattr(numba.config, "LOOP_VECTORIZE", 0)
    assert cache_hits() == 0
