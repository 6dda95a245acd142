import base64
import itertools
import re
from xml.etree import ElementTree

import bayes_pp as bp
from bayes_pp.display.network.layout import drawing


def test_a_notebook_shows_names_as_text_in_an_image_and_in_a_table():
    net = bp.Network({"<b>&": {"$x^$": 0.25, "</svg>": 0.75}})
    page = net._repr_html_()
    svg = base64.b64decode(re.search(r'<img src="data:image/svg\+xml;base64,([^"]*)"', page)[1])
    texts = [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert texts == ["<b>&", "$x^$", "25.0%", "</svg>", "75.0%"]
    assert "$x^$: 0.25, &lt;/svg&gt;: 0.75" in page and "<b>" not in page
    assert net.plot()._repr_png_().startswith(b"\x89PNG")


def test_cards_do_not_overlap_and_arcs_run_downwards(example_path):
    shapes = drawing(bp.read_bif(example_path("alarm")).marginals()._cards())
    cards = [box for box in shapes.boxes if box.outlined]
    assert (len(cards), len(shapes.arcs)) == (37, 46)
    assert all(arc[0][1] < arc[-1][1] for arc in shapes.arcs)
    assert all(card.x >= 0 and card.x + card.width <= shapes.width for card in cards)
    for a, b in itertools.combinations(sorted(cards), 2):
        assert a.x + a.width < b.x or a.y + a.height < b.y or b.y + b.height < a.y


def test_marginals_as_text_and_as_a_frame():
    marginals = bp.spam_network().marginals({"T": 1})
    assert "given T=1" in repr(marginals)
    assert "0.145" in repr(marginals)
    assert marginals.to_frame().shape == (6, 3)
