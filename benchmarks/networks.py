"""Networks against pyAgrum and pgmpy, as ratios of CPU time within one run on one core.

python benchmarks/networks.py [NETWORK ...]

The networks are those that pgmpy ships, and `wide`, a generated one with tables of up to 65,536 cells.
"""

import gc
import gzip
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum as gum
from pgmpy.readwrite import BIFReader

import bayes_pp as bp

NETWORKS = ["alarm", "hepar2", "win95pts", "andes", "pigs", "water", "barley", "wide"]
ROWS = 10_000


def wide_network(rng, nodes=24, states=16):
    parents = {f"n{v}": [f"n{u}" for u in range(max(v - 3, 0), v)] for v in range(nodes)}
    tables = {v: rng.dirichlet(np.ones(states), [states] * len(given)) for v, given in parents.items()}
    return bp.Network(tables, parents, {v: [f"s{i}" for i in range(states)] for v in parents})


def for_pyagrum(net):
    """Built from our tables, so that both sides hold the same numbers."""
    peer = gum.BayesNet()
    for node, states in net.states.items():
        peer.add(gum.LabelizedVariable(node, node, states))
    for node, parents in net.parents.items():
        for parent in reversed(parents):
            peer.addArc(parent, node)
        peer.cpt(node).fillWith(net.table(node).to_numpy().ravel().tolist())
    return peer


def timed(job, cases, seconds=1.0):
    """CPU seconds for each case, and the results, over as many cases as fit in `seconds`."""
    gc.disable()  # as timeit does: one collection of pgmpy's heap outweighs many queries
    start, results = time.process_time(), []
    for case in cases:
        results.append(job(case))
        if time.process_time() - start > seconds:
            break
    gc.enable()
    return (time.process_time() - start) / len(results), results


def all_marginals(net, peer, rng):
    """Each case observes eight leaves, or other nodes where leaves are fewer. Every marginal is fetched."""
    inner = {parent for parents in net.parents.values() for parent in parents}
    cases = []
    for row in net.simulate(100, random_seed=rng).to_dict("records"):
        shuffled = sorted(rng.permutation(net.nodes).tolist(), key=inner.__contains__)
        cases.append({node: row[node] for node in shuffled[:8]})
    engine = gum.LazyPropagation(peer)

    def theirs(evidence):
        engine.setEvidence(evidence)
        engine.makeInference()
        return [engine.posterior(node).toarray() for node in net.nodes]

    def ours(evidence):
        return list(net.marginals(evidence).values())

    theirs(cases[-1])
    their_time, expected = timed(theirs, cases)
    timed(ours, cases[::-1], 0.1)  # loads the compiled code
    our_time, found = timed(ours, cases[: len(expected)], np.inf)
    np.testing.assert_allclose(np.concatenate(found[0]), np.concatenate(expected[0]), atol=1e-6)
    return our_time, their_time


def predict(net, peer, rng):
    """One node from all the others, with 30% of the cells empty. Slow loops are timed on the first rows."""
    target = max(net.nodes, key=lambda node: sum(node in parents for parents in net.parents.values()))
    frame = net.simulate(ROWS, random_seed=rng).drop(columns=target).astype(str)
    frame = frame.mask(rng.random(frame.shape) < 0.3)
    cases = [{n: s for n, s in row.items() if pd.notna(s)} for row in frame.head(1000).to_dict("records")]
    engine = gum.LazyPropagation(peer)
    engine.addTarget(target)

    def theirs(evidence):
        engine.setEvidence(evidence)
        engine.makeInference()
        return engine.posterior(target).toarray()

    their_time, expected = timed(theirs, cases)
    our_time, (found,) = timed(lambda rows: net.predict(rows, target), [frame])
    np.testing.assert_allclose(found.head(len(expected)), expected, atol=1e-6)
    return our_time, their_time * ROWS


def cell(ours, theirs):
    return f"{1e3 * ours:,.1f} / {1e3 * theirs:,.1f} ms, {theirs / ours:.1f}×"


def main(names):
    gum.setNumberOfThreads(1)
    print("| network | all marginals, ours / pyAgrum | predict, ours / pyAgrum | reading, ours / pgmpy |")
    print("|---|---|---|---|")
    for name in names:
        rng = np.random.default_rng(0)
        if name == "wide":
            net, reading = wide_network(rng), "-"
        else:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"{name}.bif")
                path.write_bytes(
                    gzip.decompress((files("pgmpy.utils") / f"example_models/{name}.bif.gz").read_bytes())
                )
                our_time, (net, *_) = timed(bp.read_bif, [path] * 5, 0.5)
                reading = cell(our_time, timed(lambda file: BIFReader(str(file)).get_model(), [path])[0])
        peer = for_pyagrum(net)
        marginals, predictions = cell(*all_marginals(net, peer, rng)), cell(*predict(net, peer, rng))
        print(f"| {name} | {marginals} | {predictions} | {reading} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or NETWORKS)
