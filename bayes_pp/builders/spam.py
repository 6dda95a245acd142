"""The spam network, after Wakui (2009)."""

from bayes_pp.networks.network import Network


def spam_network(as_printed: bool = False) -> Network:
    """T: a friend wrote. M: spam arrived. F: mail went to the spam folder. Each has the states 0 and 1.

    Our source prints the row for T=1, M=0 as (0.95, 0.10), which sums to 1.05. We keep 0.10 and use 0.90;
    `as_printed=True` passes the misprint on, and so raises the ValueError that names the row.
    """
    folder = {
        (0, 0): [0.99, 0.01],
        (1, 0): [0.95 if as_printed else 0.90, 0.10],
        (0, 1): [0.09, 0.91],
        (1, 1): [0.45, 0.55],
    }
    return Network({"T": [0.95, 0.05], "M": [0.90, 0.10], "F": folder}, parents={"F": ["T", "M"]})
