import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from networks.generated import joint, margin, random_network
from scipy import special, stats

import bayes_pp as bp
from bayes_pp.conjugacy.elimination import TooLarge, eliminate
from bayes_pp.networks.evidence import ImpossibleEvidence


@pytest.mark.parametrize("nodes", [6, 14])  # the NumPy route and the compiled one
@pytest.mark.parametrize("seed", range(15))
def test_every_query_equals_enumeration(seed, nodes):
    net, rng = random_network(seed, nodes), np.random.default_rng(seed)
    evidence = {node: rng.choice(net.states[node]) for node in rng.permutation(net.nodes)[: rng.integers(5)]}
    table = joint(net, evidence)
    assert net.probability(evidence) == pytest.approx(table.sum(), rel=1e-10, abs=0)
    if table.sum() == 0:
        for ask in (net.marginals, net.most_probable, net.to_pymc, lambda e: net.query(net.nodes[0], e)):
            with pytest.raises(ImpossibleEvidence):
                ask(evidence)
        return
    for node, marginal in net.marginals(evidence).items():
        np.testing.assert_allclose(marginal, margin(net, table, node), atol=1e-12)
        np.testing.assert_allclose(net.query(node, evidence), marginal, atol=1e-12)
    some = net.nodes[3::-1]
    np.testing.assert_allclose(net.query(some, evidence), margin(net, table, *some).ravel(), atol=1e-12)
    best = net.most_probable(evidence)
    assert net.probability(evidence | best) == pytest.approx(table.max())
    assert best.probability == pytest.approx(table.max() / table.sum())


@pytest.mark.parametrize("seed", range(6))
def test_predict_equals_enumeration_and_knows_which_rows_are_impossible(seed):
    net, rng = random_network(seed, 11), np.random.default_rng(seed)
    frame = pd.DataFrame({node: rng.choice(states, 60) for node, states in net.states.items()})
    frame = frame.mask(rng.random(frame.shape) < 0.5).set_axis(range(100, 160))
    tables = [joint(net, row.dropna().to_dict()) for _, row in frame.iterrows()]
    possible = np.array([table.sum() > 0 for table in tables])
    np.testing.assert_allclose(net.probability(frame), [table.sum() for table in tables])
    for nodes in (None, net.nodes[:1]):
        found = net.predict(frame[possible], nodes)
        assert found.index.equals(frame.index[possible])
        for node in nodes or net.nodes:
            expected = [margin(net, table, node) for table in itertools.compress(tables, possible)]
            np.testing.assert_allclose(found[node], expected, atol=1e-12)
    if not possible.all():
        with pytest.raises(ImpossibleEvidence, match=f"in row {frame.index[~possible][0]} "):
            net.predict(frame, net.nodes[0])


@pytest.mark.parametrize("nodes", [None, ["HYPOVOLEMIA"], ["VENTLUNG"]])
def test_predict_on_many_rows_equals_one_query_at_a_time(example_path, nodes):
    net, rng = bp.read_bif(example_path("alarm")), np.random.default_rng(0)
    frame = net.simulate(2000, random_seed=rng)[
        ["BP", "HRBP", "EXPCO2", "PRESS", "CVP", "SAO2", "MINVOL", "TPR"]
    ]
    frame = frame.mask((rng.random(frame.shape) < 0.3) & (frame.columns != "TPR"))
    assert len(frame.drop_duplicates()) > 500  # enough for an engine and an order of their own
    found = net.predict(frame, nodes)
    for label, row in frame[::100].iterrows():
        marginals = net.marginals(row)
        np.testing.assert_allclose(
            found.loc[label], [marginals[node][state] for node, state in found], atol=1e-12
        )


def test_predict_reads_columns_as_a_csv_reader_leaves_them():
    net = bp.Network(
        {
            "a": {"TRUE": 0.3, "FALSE": 0.7},
            "b": {"TRUE": {"1": 0.9, "2": 0.1}, "FALSE": {"1": 0.2, "2": 0.8}},
        },
        parents={"b": "a"},
    )
    assert net.predict(pd.DataFrame({"a": [True, None, ""]}), "b")["1"].tolist() == pytest.approx(
        [0.9, 0.41, 0.41]
    )
    assert net.predict(pd.DataFrame({"b": [1.0, np.nan]}), "a")["TRUE"].tolist() == pytest.approx(
        [27 / 41, 0.3]
    )
    assert net.predict(pd.DataFrame({"b": []})).shape == (0, 2)
    with pytest.raises(ValueError, match="in row y: node 'b' has no state 3"):
        net.predict(pd.DataFrame({"b": [1, 3]}, index=["x", "y"]))
    with pytest.raises(ValueError, match="no node 'B'; did you mean 'b'"):
        net.predict(pd.DataFrame({"B": [1]}))


def test_impossible_evidence_names_only_the_findings_that_clash(asia):
    evidence = {"asia": "no", "smoke": "no", "lung": "yes", "either": "no", "dysp": "yes"}
    with pytest.raises(ValueError, match="impossible: lung=yes, either=no has probability zero"):
        asia.marginals(evidence)
    assert asia.log_probability(evidence) == -np.inf


def test_thousands_of_opposed_findings_do_not_underflow():
    """The findings on `cause` alone leave one state at 1e-1500; those on its exact copy restore it."""
    sensor, n = np.array([[0.97, 0.03], [0.03, 0.97]]), 1000
    evidence = {f"a{i}": 0 for i in range(n + 1)} | {f"b{i}": 1 for i in range(n)}
    parents = {"copy": "cause"} | {node: "cause" if node[0] == "a" else "copy" for node in evidence}
    net = bp.Network({"cause": [0.5, 0.5], "copy": np.eye(2)} | dict.fromkeys(evidence, sensor), parents)
    assert net.marginals(evidence)["copy"][0] == pytest.approx(0.97)
    assert net.query(["cause", "copy"], evidence)[0, 0] == pytest.approx(0.97)
    assert net.log_probability(evidence) == pytest.approx(n * np.log(0.97 * 0.03) + np.log(0.5))
    assert net.most_probable(evidence) == {"cause": 0, "copy": 0}


def test_a_long_hidden_chain_equals_the_forward_recursion():
    n, step, sensor = 2000, np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.7, 0.3], [0.1, 0.9]])
    seen = np.random.default_rng(0).integers(2, size=n)
    tables = {f"x{t}": step if t else [0.5, 0.5] for t in range(n)} | {f"y{t}": sensor for t in range(n)}
    net = bp.Network(
        tables, {f"x{t}": f"x{t - 1}" for t in range(1, n)} | {f"y{t}": f"x{t}" for t in range(n)}
    )
    forward = np.log(0.5 * sensor[:, seen[0]])
    for y in seen[1:]:
        forward = np.logaddexp.reduce(forward[:, None] + np.log(step)) + np.log(sensor[:, y])
    found = net.marginals({f"y{t}": y for t, y in enumerate(seen)})
    assert found.log_evidence == pytest.approx(special.logsumexp(forward))
    np.testing.assert_allclose(found[f"x{n - 1}"], special.softmax(forward))


@pytest.mark.parametrize("tiny", [False, True])  # 1e-300 in a table sends the compiled route into logs
def test_tables_larger_than_a_block_agree_with_the_numpy_route(tiny):
    rng = np.random.default_rng(0)
    sizes = dict(zip("abcdefghijklm", [7, 9, 600, 5, 11, 3, 8, 6, 4, 9, 2, 5, 3], strict=True))
    parents = dict(
        b="a", c="ab", d="cb", e="ad", f="edb", g="fae", h="gd", i="hbe", j="ig", k="jc", l="ja", m="lh"
    )
    tables = {v: rng.dirichlet(np.ones(k), [sizes[u] for u in parents.get(v, "")]) for v, k in sizes.items()}
    for table in tables.values() if tiny else ():
        table[..., 0] = 1e-300
        table /= table.sum(-1, keepdims=True)
    net, evidence = bp.Network(tables, {v: list(given) for v, given in parents.items()}), {"k": 1, "m": 2}
    expected = eliminate(net._engine.tables_for(net._codebook.row(evidence), range(13)))
    found = net.marginals(evidence)
    assert found.log_evidence == pytest.approx(expected.log_normaliser)
    for v, marginal in expected.marginals().items():
        np.testing.assert_allclose(found[net._codebook.domains[v].name], marginal, atol=1e-12)


@pytest.fixture(scope="module")
def dense():
    """Each pair of 40 coins has a child that says whether they match."""
    pairs = {f"{a}={b}": [a, b] for a, b in itertools.combinations(range(40), 2)}
    match = np.array([[[0.1, 0.9], [0.9, 0.1]], [[0.9, 0.1], [0.1, 0.9]]])
    return bp.Network(dict.fromkeys(range(40), [0.2, 0.8]) | dict.fromkeys(pairs, match), pairs)


def test_a_network_too_dense_to_sum_whole_is_answered_in_pieces(dense):
    found = dense.marginals({0: 1})
    assert found["0=5"][1] == pytest.approx(0.8 * 0.9 + 0.2 * 0.1)
    for a, b in itertools.combinations(range(1, 40), 2):
        assert found[f"{a}={b}"][1] == pytest.approx(0.68 * 0.9 + 0.32 * 0.1)


def test_a_query_past_the_limit_is_refused(dense):
    evidence = dict.fromkeys(dense.nodes[40:], 1)
    for ask in (dense.marginals, dense.probability, dense.most_probable, lambda e: dense.simulate(1, e)):
        with pytest.raises(TooLarge, match="limit of 134,217,728"):
            ask(evidence)
    with pytest.raises(TooLarge, match="joint table"):
        dense.query(list(range(40)))


def test_simulation_follows_the_conditional_joint_and_not_the_prior(asia):
    evidence, nodes, n = {"xray": "yes", "smoke": "no"}, ["tub", "lung", "dysp"], 100_000

    def p_value(draws):
        seen = draws.groupby(nodes, observed=False).size()
        return stats.chisquare(seen, n * margin(asia, joint(asia, evidence), *nodes).ravel()).pvalue

    draws = asia.simulate(n, evidence, random_seed=1)
    assert (draws.xray == "yes").all()
    assert p_value(draws) > 0.001
    assert p_value(asia.simulate(n, {"smoke": "no"}, random_seed=1)) < 1e-9
    assert draws.equals(asia.simulate(n, evidence, random_seed=1))


def test_a_used_network_survives_pickling_and_edits_to_its_results():
    net = random_network(0)
    before = net.marginals()
    edited, table = net.query("n3"), net.table("n3")
    edited.index.name, edited.iloc[0], table.iloc[0, 0] = "edited", 7, 7
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(net)).query("n3"), before["n3"])
    assert net.query("n3").index.name == "n3"
