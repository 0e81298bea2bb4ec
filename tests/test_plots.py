"""Users' names stay text in a figure."""

import pandas as pd

from ulmc.support import plots


def test_a_legend_shows_every_name_as_it_is(tmp_path):
    names = ["_private", r"$5 \or $6"]  # As maths, the second cannot be drawn.
    curves = pd.DataFrame({"name": names, "x": 1, "mean": 2.0, "error": 0.1})
    page, (axes,) = plots.figure(1)
    plots.draw(axes, curves)
    plots.save(page, tmp_path / "curves.png")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == names
