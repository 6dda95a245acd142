import numba

from bayes_pp.networks.engine.compiling import kernel


def double(x):
    return 2 * x


def test_the_cache_is_used_and_a_damaged_one_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def cache_hits():
        compiled = kernel(double)
        assert compiled(21) == 42
        return sum(compiled.stats.cache_hits.values())

    assert [cache_hits(), cache_hits()] == [0, 1]
    for pattern in ("*.nbi", "*.nbc"):
        for file in tmp_path.rglob(pattern):
            file.write_bytes(file.read_bytes()[:40])
        assert [cache_hits(), cache_hits()] == [0, 1]
