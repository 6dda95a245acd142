import gzip
import re
import tracemalloc

import numpy as np
import pytest
from networks.generated import assert_same, random_network

import bayes_pp as bp
from bayes_pp.networks.bif import reader as bif

PLAIN = """network lawn {
}
variable rain {
  type discrete [ 2 ] { no, yes };
}
variable hose {
  type discrete [ 3 ] { off, <5, >=5/h };
}
variable grass {
  type discrete [ 2 ] { dry, wet };
}
probability ( rain ) {
  table 0.8, 0.2;
}
probability ( hose ) {
  table 0.5, 0.25, 0.25;
}
probability ( grass | rain, hose ) {
  (no, off) 1.0, 0.0;
  (yes, off) 0.3, 0.7;
  (no, <5) 0.4, 0.6;
  (yes, <5) 0.1, 0.9;
  (no, >=5/h) 0.1, 0.9;
  (yes, >=5/h) 0.1, 0.9;
}
"""
HEAD = PLAIN[: PLAIN.index("  (no, off)")]
EXPECTED = bp.Network(
    {
        "rain": {"no": 0.8, "yes": 0.2},
        "hose": {"off": 0.5, "<5": 0.25, ">=5/h": 0.25},
        "grass": [[[1, 0], [0.4, 0.6], [0.1, 0.9]], [[0.3, 0.7], [0.1, 0.9], [0.1, 0.9]]],
    },
    parents={"grass": ["rain", "hose"]},
    states={"grass": ["dry", "wet"]},
)
QUOTED = re.sub(r"\b(rain|hose|grass|no|yes|off|dry|wet|lawn)\b|<5|>=5/h", r'"\g<0>"', PLAIN)
SPELLINGS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", " // note\r"),
    "one line": PLAIN.replace("\n", ""),
    "tight": re.sub(r" *([,{}()|\[\]]) *", r"\1", PLAIN),
    "loose": re.sub(r"[,;{}()|\[\]]", "\n\t\\g<0>\n", PLAIN),
    "no commas": PLAIN.replace(",", ""),
    "comments": '/* a "lawn;\n} */' + PLAIN.replace(",", ", /* ) */").replace("\n", "// it's 2\" {\n"),
    "properties": PLAIN.replace(
        "{\n", '{\nproperty at = (1, 2); property "a;} //b"; property see http://a.b/c;\n'
    ),
    "quoted": QUOTED,
    "JavaBayes": QUOTED.replace(",", "").replace("|", ""),
    "table": HEAD + "table 1 .4 .1 .3 .1 .1\n 0 6e-1 .9 .7 .9 9.E-1 ; }",
    "default": HEAD + "(no, off) 1, 0; default 0.1, 0.9; (yes, off) 0.3, 0.7; (no, <5) 0.4, 0.6; }",
    "tables first": PLAIN[PLAIN.index("probability") :] + PLAIN[: PLAIN.index("probability")],
    "no header": PLAIN.replace("network lawn {\n}", "").replace("\n}", "\n};").replace("table", "TABLE"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="net.bif", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bp.read_bif(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(read, spelling):
    assert_same(read(SPELLINGS[spelling]), EXPECTED)


def test_unquoted_states_may_hold_spaces_and_intervals(read):
    net = read(PLAIN.replace("<5", "(0, 5]").replace(">=5/h", "very high (5+)").replace("off", "é's"))
    assert net.states["hose"] == ["é's", "(0, 5]", "very high (5+)"]
    np.testing.assert_array_equal(net.table("grass"), EXPECTED.table("grass"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.4, 0.6", "0.4, 0.61", "line 21: the row of 'grass' for rain=no, hose=<5 sums to 1.01"),
        ("0.4, 0.6", "1.4, -0.4", "line 21: .* not probabilities"),
        ("0.4, 0.6", "0.4, O.6", "line 21: .*'O.6'"),
        ("0.4, 0.6", "0,4 0,6", "line 21: .*needs 2 probabilities but has 4"),
        ("0.4, 0.6;", "0.4, 0.6", "line 21: .*must end in ';'"),
        ("  (no, <5) 0.4, 0.6;\n", "", "line 18: the row of 'grass' for rain=no, hose=<5 is missing"),
        ("(no, <5)", "(no, off)", "line 21: .*rain=no, hose=off appears twice"),
        ("(no, <5)", "(no, <6)", "line 21: node 'hose' has no state '<6'"),
        ("rain, hose", "rain, house", "line 18: there is no node 'house'; did you mean 'hose'"),
        ("[ 3 ]", "[ 4 ]", "line 6: node 'hose' declares 4 states but lists 3"),
        ("dry, wet", "dry, dry", "line 9: node 'grass' lists the state 'dry' twice"),
        ("variable grass", "variable rain", "line 9: node 'rain' was already declared on line 3"),
        ("( hose )", "( rain )", "line 15: node 'rain' has a second probability block"),
        ("discrete [ 3 ]", "continuous", "line 7: expected 'discrete'"),
        ("( rain ) {\n  table", "( rain | grass ) {\n  default", "cycle: rain -> grass -> rain"),
    ],
)
def test_a_fault_is_named_with_its_place(read, old, new, message):
    with pytest.raises(ValueError, match=r"net\.bif: .*" + message):
        read(PLAIN.replace(old, new))


def test_a_file_cut_off_anywhere_is_refused(read):
    for end in range(PLAIN.index("probability"), len(PLAIN) - 1):
        with pytest.raises(ValueError, match=r"line \d+: .*cut off"):
            read(PLAIN[:end])
    with pytest.raises(ValueError, match="cut off"):
        read(gzip.compress(PLAIN.encode())[:-20], "net.bif.gz")


def test_another_encoding_must_be_named(read):
    with pytest.raises(ValueError, match="encoding"):
        read(PLAIN.encode("utf-16"))
    assert_same(read(PLAIN.encode("utf-16"), encoding="utf-16"), EXPECTED)


def test_sizes_past_the_limits_are_refused_before_memory_is_taken(read):
    coins = [f"c{i}" for i in range(29)]
    huge_table = "".join(f"variable {c} {{ type discrete [2] {{a, b}}; }}" for c in coins)
    huge_table += f"probability ({coins[0]} | {', '.join(coins[1:])}) {{ default 0.5, 0.5; }}"
    long_file = gzip.compress(b" " * 2**20) * (bif.MAX_BYTES // 2**20 + 1)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="'c0' takes the network past the limit"):
            read(huge_table)
        with pytest.raises(ValueError, match="limit of 128 MiB"):
            read(long_file, "long.bif.gz")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(20))
def test_a_saved_network_reads_back_whatever_its_names(tmp_path, seed):
    net, rng = random_network(seed, 6), np.random.default_rng(seed)
    pieces = [*" ,;{}()[]|\"\\/*:'#é語", "//", "/*", "table", "property ", "0.5", "a"]

    def odd(name):
        return "".join(rng.permutation([name, *rng.choice(pieces, rng.integers(4))]))

    names = {node: odd(node) for node in net.nodes}
    net = bp.Network(
        {names[node]: net.table(node).to_numpy() for node in names},
        {names[node]: [names[parent] for parent in parents] for node, parents in net.parents.items()},
        {names[node]: [odd(state) for state in states] for node, states in net.states.items()},
    )
    path = tmp_path / ("net.bif.gz" if seed % 2 else "net.bif")
    with pytest.warns(match="other tools may refuse or change"):
        net.to_bif(path)
    assert_same(bp.read_bif(path), net)


@pytest.mark.filterwarnings("ignore:The file is saved")
def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    EXPECTED.to_bif(tmp_path / "net.bif")
    with pytest.raises(ValueError, match="line break"):
        bp.Network({"a\nb": [1]}).to_bif(tmp_path / "net.bif")
    assert_same(bp.read_bif(tmp_path / "net.bif"), EXPECTED)


@pytest.mark.parametrize("seed", range(10))
def test_a_damaged_file_gives_a_sound_network_or_a_short_message_with_a_place(read, seed):
    rng = np.random.default_rng(seed)
    insertions = [
        *'{}()[];,|"/*\n\0\\ -e',
        "/*",
        "//",
        "nan",
        "1e999",
        "9" * 30,
        "default",
        "table",
        "property",
    ]
    for _ in range(150):
        text = list(SPELLINGS.values())[rng.integers(len(SPELLINGS))]
        for _ in range(rng.integers(1, 4)):
            start, other = rng.integers(len(text), size=2)
            new = ["", insertions[rng.integers(len(insertions))], text[other : other + 30]][rng.integers(3)]
            text = text[:start] + new + text[start + rng.geometric(0.3) - 1 :]
        try:
            net = read(text)
        except bif.BifError as error:
            assert re.search(
                r"net\.bif: (line \d+: |the network has a cycle|a network needs).{,400}$", str(error)
            )
        else:
            for node in net.nodes:
                assert net.query(node).min() >= 0
                assert net.query(node).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "piece", ["(", '"', '\\"', "/*", "{", " ", ",", "|", "(a, ", "property ", "(no, off) 1 0"]
)
def test_a_long_run_of_one_thing_is_not_quadratic(read, piece):
    """Backtracking over 200,000 repeats would take hours."""
    for place in ("network", "lawn", "no, yes", "rain, hose", "(no, off)", "no, off", "0.8"):
        try:
            assert len(read(PLAIN.replace(place, piece * 200_000 + place, 1) + "//").nodes) == 3
        except bif.BifError as error:
            assert len(str(error)) < 2000
