"""One network written out by hand in each format, in the order that the format's own definition gives."""

import gzip
import sys

import numpy as np
import pytest

import bayes_pp as bp

GRASS = "1 0 0.4 0.6 0.2 0.8 0.3 0.7 0.1 0.9 1e-05 0.99999"  # rain changes slowest, then hose, then grass
STATES = {"rain": ["no", "yes"], "hose": ["off", "low", "high"], "grass": ["dry", "wet"]}


def each(pattern, items):
    return "".join(map(pattern.format, items))


FILES = {
    "XMLBIF": '<?xml version="1.0"?>\n<!DOCTYPE BIF [\n<!ELEMENT BIF ( NETWORK )*>\n]>\n'
    + '<BIF VERSION="0.3"><NETWORK><NAME>lawn</NAME>'
    + "".join(
        f'<VARIABLE TYPE="nature"><NAME>{node}</NAME>{each("<OUTCOME>{}</OUTCOME>", states)}</VARIABLE>'
        for node, states in STATES.items()
    )
    + "<DEFINITION><FOR>rain</FOR><TABLE>0.8 0.2</TABLE></DEFINITION>"
    + "<DEFINITION><FOR>hose</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>"
    + f"<DEFINITION><FOR>grass</FOR><GIVEN>rain</GIVEN><GIVEN>hose</GIVEN><TABLE>{GRASS}</TABLE></DEFINITION>"
    + "</NETWORK></BIF>",
    "Hugin": """% a lawn
net { node_size = (80 40); }
node rain { label = "Did it rain?"; states = ("no" "yes"); }
discrete node hose { states = ("off" "low" "high"); }
node grass { states = ("dry" "wet"); }
potential (rain) { data = (0.8 0.2); }
potential (hose) { data = (0.5 0.3 0.2); }
potential (grass | rain hose) { data = (((1 0) (0.4 0.6) (0.2 0.8)) ((0.3 0.7) (0.1 0.9) (1e-05 0.99999))); }
""",
    "GeNIe": f"""<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="lawn"><nodes>
<cpt id="rain"><state id="no"/><state id="yes"/><probabilities>0.8 0.2</probabilities></cpt>
<cpt id="hose"><state id="off"/><state id="low"/><state id="high"/>
<probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="grass"><state id="dry"/><state id="wet"/><parents>rain hose</parents>
<probabilities>{GRASS}</probabilities></cpt>
</nodes><extensions><genie version="1.0" app="GeNIe"><node id="rain"><name>Did it rain?</name></node></genie>
</extensions></smile>""",
    "UAI": f"BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n\n2\n0.8 0.2\n3\n0.5 0.3 0.2\n12\n{GRASS}\n",
}


def assert_is_the_lawn(net):
    rain, hose, grass = net.nodes if "rain" not in net.nodes else STATES
    given = net.table(grass).reorder_levels([rain, hose]).loc[net.states[rain], :]
    rows = [given.loc[(r, h)] for r in net.states[rain] for h in net.states[hose]]
    np.testing.assert_allclose(np.ravel(rows), np.array(GRASS.split(), float), rtol=1e-14)
    np.testing.assert_allclose(net.query(hose), [0.5, 0.3, 0.2], rtol=1e-14)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "lawn.gz").write_bytes(gzip.compress(text.encode()))
        return bp.read_bif(tmp_path / "lawn.gz")

    return read


@pytest.mark.parametrize("form", FILES)
def test_each_format_gives_the_same_network(read, form):
    pytest.importorskip("pyagrum")
    net = read(FILES[form])
    assert_is_the_lawn(net)
    numbered = {"0": ["0", "1"], "1": ["0", "1", "2"], "2": ["0", "1"]}
    assert net.states == (numbered if form == "UAI" else STATES)


@pytest.mark.parametrize("form", ["XMLBIF", "Hugin", "GeNIe"])
def test_states_keep_their_spaces_and_their_alphabet(read, form):
    pytest.importorskip("pyagrum")
    assert read(FILES[form].replace("low", "très 低")).states["hose"] == ["off", "très 低", "high"]


@pytest.mark.parametrize("suffix", ["bifxml", "net", "xdsl", "uai"])
def test_files_that_pyagrum_wrote_mean_what_it_meant(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    (tmp_path / "source.bifxml").write_text(FILES["XMLBIF"].partition("]>")[2])
    gum.saveBN(gum.loadBN(str(tmp_path / "source.bifxml")), str(tmp_path / f"lawn.{suffix}"))
    assert_is_the_lawn(bp.read_bif(tmp_path / f"lawn.{suffix}"))


@pytest.mark.parametrize("form", FILES)
def test_without_the_extra_the_error_names_it_and_the_format(read, monkeypatch, form):
    monkeypatch.setitem(sys.modules, "pyagrum", None)
    with pytest.raises(ImportError, match=rf"{form} format.*bayes-pp\[networks\]"):
        read(FILES[form])


@pytest.mark.parametrize(
    ("form", "old", "new", "message"),
    [
        ("XMLBIF", " 0.99999", "", "cannot be read as XMLBIF"),
        ("XMLBIF", "0.8 0.2<", "0.8 0.3<", "'rain' sums to 1.1"),
        ("Hugin", "potential (rain) { data = (0.8 0.2); }", "", "'rain' sums to 0"),
        ("Hugin", "(0.5 0.3 0.2);", "(0.5 0.3 0.2", "line 7: .*as Hugin"),
        ("GeNIe", "</nodes>", '<noisymax id="mud"/></nodes>', "'mud' is of the type 'noisymax'"),
        ("GeNIe", "</smile>", "", "cannot be read as GeNIe"),
        ("UAI", "1 0\n1 1\n", "1 1\n1 0\n", "table 0 does not belong to node 0"),
        ("UAI", "BAYES", "MARKOV", "Markov network"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, form, old, new, message):
    pytest.importorskip("pyagrum")
    with pytest.raises(ValueError, match=f"lawn.gz: .*{message}"):
        read(FILES[form].replace(old, new))
