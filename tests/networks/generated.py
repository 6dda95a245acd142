"""Random networks, and their joint tables by brute force."""

import numpy as np

import bayes_pp as bp


def random_network(seed, nodes=14, most_states=3, zeros=0.15):
    """Nodes come in shuffled order; some have one state, and some cells are zero."""
    rng = np.random.default_rng(seed)
    sizes = np.where(rng.random(nodes) < 0.1, 1, rng.integers(2, most_states + 1, nodes))
    tables, parents = {}, {}
    for v in rng.permutation(nodes):
        given = rng.permutation(v)[: rng.integers(5)]
        table = rng.dirichlet(np.ones(sizes[v]), tuple(sizes[given]))
        if rng.random() < 0.5:
            table = np.where(
                (rng.random(table.shape) < 2 * zeros) & (table < table.max(-1, keepdims=True)), 0, table
            )
        tables[f"n{v}"], parents[f"n{v}"] = table / table.sum(-1, keepdims=True), [f"n{u}" for u in given]
    return bp.Network(tables, parents, {f"n{v}": [f"s{i}" for i in range(sizes[v])] for v in range(nodes)})


def joint(net, evidence=None):
    """P(all nodes, evidence), with axes in the order of net.nodes."""
    nodes, states, operands = net.nodes, net.states, []
    for node, parents in net.parents.items():
        table = net.table(node).to_numpy().reshape([len(states[member]) for member in (*parents, node)])
        if node in (evidence or {}):
            table = table * (np.array(states[node]) == evidence[node])
        operands += [table, [nodes.index(member) for member in (*parents, node)]]
    return np.einsum(*operands, range(len(nodes)))


def margin(net, table, *nodes):
    return np.einsum(table, range(table.ndim), [net.nodes.index(node) for node in nodes]) / table.sum()


def assert_same(net, other):
    assert (net.states, net.parents) == (other.states, other.parents)
    for node in net.nodes:
        np.testing.assert_array_equal(net.table(node), other.table(node))
