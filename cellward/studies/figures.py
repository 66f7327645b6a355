"""Figures of a detector's scores. Their size does not grow with the number of windows."""

import numpy as np
from plotly.graph_objects import Bar, Figure, Scatter
from sklearn.metrics import precision_recall_curve, roc_curve

from cellward.arrays import Doubles, Flags, Floats, Indices

BENIGN, ATTACK = "#3b7dd8", "#d8483b"
_POINTS = 400


def blank(title: str, x: str, y: str) -> Figure:
    layout = {"title": title, "xaxis_title": x, "yaxis_title": y, "template": "plotly_white"}
    return Figure(layout=layout | {"margin": {"t": 50, "r": 10}})


def roc(attack: Flags, scores: Floats, threshold: float, weights: Indices | None = None) -> Figure:
    """Here and below, `weights` says how many windows each score stands for."""
    false, found, _ = roc_curve(attack, scores, sample_weight=weights)
    alerts = scores > np.float64(threshold)
    figure = blank("ROC curve", "False-positive rate", "Attack windows found")
    return _curve(
        figure, false, found, _share(alerts, ~attack, weights), _share(alerts, attack, weights)
    )


def precision_recall(
    attack: Flags, scores: Floats, threshold: float, weights: Indices | None = None
) -> Figure:
    precision, recall, _ = precision_recall_curve(
        attack, scores, sample_weight=weights, drop_intermediate=True
    )
    alerts = scores > np.float64(threshold)
    figure = blank("Precision and recall", "Recall", "Precision")
    return _curve(
        figure, recall, precision, _share(alerts, attack, weights), _share(attack, alerts, weights)
    )


def scores_by_class(
    attack: Flags, scores: Floats, threshold: float, weights: Indices | None = None
) -> Figure:
    figure = blank("Scores by class", "Score", "Share of the class")
    edges = np.histogram_bin_edges(scores, 80)
    for name, colour, own in (("benign", BENIGN, ~attack), ("attack", ATTACK, attack)):
        if own.any():
            counts = np.histogram(scores, edges, weights=own * (1 if weights is None else weights))[
                0
            ]
            share = counts / counts.sum()
            middles = (edges[1:] + edges[:-1]) / 2
            figure.add_trace(Bar(x=middles, y=share, name=name, marker_color=colour, opacity=0.7))
    figure.add_vline(threshold, line_dash="dash", line_color="grey", annotation_text="threshold")
    return figure.update_layout(barmode="overlay", bargap=0)


def alerts_over_time(time: Indices, attack: Flags, alerts: Flags) -> Figure:
    """`time` is (windows,) microseconds since 1970."""
    figure = blank("Over time", "Time (UTC)", "Share of windows")
    windows, edges = np.histogram(time, 100)
    starts = edges[:-1].astype("datetime64[us]")
    for name, colour, own in (("labelled attack", ATTACK, attack), ("alert", BENIGN, alerts)):
        share = np.histogram(time[own], edges)[0][windows > 0] / windows[windows > 0]
        figure.add_trace(Scatter(x=starts[windows > 0], y=share, name=name, line_color=colour))
    return figure


def _share(part: Flags, whole: Flags, weights: Indices | None) -> float:
    counted = whole if weights is None else whole * weights
    return float(counted[part].sum() / max(counted.sum(), 1))


def _curve(figure: Figure, x: Doubles, y: Doubles, at_x: float, at_y: float) -> Figure:
    # Points are kept evenly along the curve's length, so that its corners survive.
    along = np.append(0, np.cumsum(np.hypot(np.diff(x), np.diff(y))))
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _POINTS)))
    figure.add_trace(Scatter(x=x[kept], y=y[kept], mode="lines", name="curve", line_color=BENIGN))
    marker = {"color": ATTACK, "size": 10}
    return figure.add_trace(
        Scatter(x=[at_x], y=[at_y], mode="markers", name="threshold", marker=marker)
    )
