"""Quantities as a person reads them."""

from cellward.telemetry.names import key

_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_UNITS = {"bitrate": "bit/s", "brate": "bit/s"}


def unit_of(kpi: str) -> str:
    """Empty where the KPI's name does not tell."""
    return next((unit for ending, unit in _UNITS.items() if key(kpi).endswith(ending)), "")


def amount(value: float, kpi: str = "") -> str:
    """Three digits, such as "5.2 Mbit/s" or "1.25k"."""
    value, unit = float(f"{value:.3g}"), unit_of(kpi)
    size, prefix = next(((s, p) for s, p in _PREFIXES if abs(value) >= s), (1, ""))
    return f"{value / size:.3g}{' ' * bool(unit)}{prefix}{unit}"


def duration(seconds: float) -> str:
    for size, name in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f}".removesuffix(".0") + f" {name}"
    return f"{seconds:.2g} s"
