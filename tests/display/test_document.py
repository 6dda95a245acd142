import matplotlib.pyplot as plt
import pandas as pd
import pytest

import bayes_pp as bp
from bayes_pp.display.document import Badge, Bullets, Code, Document, Folded, Paragraph, Plot, Table

ODD = "<i>\x1b$a$"


def test_a_users_text_stays_text_in_every_part():
    table = Table(pd.DataFrame({ODD: [ODD], "b": [Badge(ODD, "good")]}))
    parts = [Paragraph(f"`{ODD}`", label=ODD), Bullets([ODD]), Code(ODD), Folded(ODD, [table])]
    document = Document(ODD, parts)
    assert "<i>" not in document.as_html() and "<code>&lt;i&gt;" in document.as_html()
    assert "\x1b" not in document.as_text() and document.as_text().count("<i>") == 8


@pytest.mark.parametrize(
    "plot",
    [
        lambda: bp.spam_network().plot(),
        lambda: bp.lab.gibbs_chain([[1, 2], [3, 4]]).plot(),
        lambda: bp.lab.metropolis(lambda x: -(x**2), draws=20).plot(),
    ],
)
def test_a_plot_belongs_to_pyplot_unless_it_is_part_of_a_page(plot):
    plt.close("all")
    assert "data:image/png" in Plot(plot, "a plot").as_html()
    assert not plt.get_fignums()
    figure = plot()
    assert plt.gcf() is figure
    figure.show(warn=False)
