"""The KPIs that a gNB reports when a demand meets a radio link.

The curves pass through the quartiles of the benign class of NCSRD-DS-5GDDoS v3 (NCSR Demokritos
and Space Hellas, doi 10.5281/zenodo.13900057, CC BY 4.0).
"""

import numpy as np

from cellward.arrays import Doubles
from cellward.datasets.habits import Demand
from cellward.datasets.population import Population

Kpis = dict[str, Doubles]
"""By NCSRD's column name, each (polls, subscribers)."""

# Transport blocks in a poll against bit/s. Blocks grow with the load, so their number flattens.
_UPLINK_BLOCKS = ((500, 3e3, 82e3, 10.2e6, 69e6), (8, 10, 282, 1301, 2125))
_DOWNLINK_BLOCKS = ((500, 3.6e3, 5.5e3, 3.2e6, 71e6), (15, 20, 22, 1405, 3652))
_MCS_BY_SNR = ((0, 11, 18.5, 23.3, 30.9, 34), (0, 5, 12.1, 18.7, 26, 27))
_MCS_BY_CQI = ((1, 7, 10, 13, 15), (3, 7.2, 12.8, 19.7, 26.9))
_RETRIES_BY_CQI = ((3, 7, 10, 13, 15), (0.3, 0.22, 0.12, 0.06, 0.01))


def measure(demand: Demand, people: Population, chance: np.random.Generator) -> Kpis:
    """The link sets the MCS, the MCS caps the bitrate, and the bitrate sets the blocks."""

    def noise(deviation: float) -> Doubles:
        return chance.normal(0, deviation, demand.cell.shape)

    excess = demand.path_loss - 74
    margin = -0.55 * excess - people.cell_interference[demand.cell]
    # A busy device spreads its power over more of the band.
    load = demand.uplink / (demand.uplink + 1e6)
    snr = 26 + margin - 5 * load + 3.5 * people.uplink_bias + noise(1.2)
    ul_mcs = (np.interp(snr, *_MCS_BY_SNR) + noise(0.3)).clip(0, 27)
    cqi = (12.8 + 0.42 * margin + 1.8 * people.downlink_bias + noise(0.5)).clip(1, 15)
    dl_mcs = (np.interp(cqi, *_MCS_BY_CQI) + noise(0.2)).clip(0, 27)

    uplink = _carried(demand.uplink, 1.5e6 + 2.4e6 * ul_mcs)
    downlink = _carried(demand.downlink, 2e6 + 2.5e6 * dl_mcs)
    ul_tx = _blocks(uplink, *_UPLINK_BLOCKS) * np.exp(noise(0.03) - 0.05 * people.uplink_bias)
    dl_tx = _blocks(downlink, *_DOWNLINK_BLOCKS) * np.exp(noise(0.03))
    dl_tx += 0.25 * load * ul_tx  # RLC status reports answer a busy uplink.

    # Link adaptation aims at one retry in ten; a very good link does better, a very bad one worse.
    ul_retry = np.interp(snr, (0, 12, 30, 38), (0.35, 0.1, 0.09, 0.005))
    dl_retry = np.interp(cqi, *_RETRIES_BY_CQI)
    ul_retx, dl_retx = chance.poisson(ul_tx * ul_retry), chance.poisson(dl_tx * dl_retry)
    decoding = np.interp(snr, (5, 18, 26, 36), (3.3, 2.9, 2.6, 2)) + 0.2 * people.uplink_bias
    power = (-9 + 0.85 * excess + 3 * people.uplink_bias + noise(0.5)).clip(-28, 21)
    return {
        "ul_bitrate": uplink,
        "dl_bitrate": downlink,
        "ul_tx": ul_tx,
        "dl_tx": dl_tx,
        "ul_retx": ul_retx.astype(float),
        "dl_retx": dl_retx.astype(float),
        # A block is lost when three retries fail too.
        "ul_err": chance.poisson(ul_retx * ul_retry**3).astype(float),
        "dl_err": chance.poisson(dl_retx * dl_retry**3 / 4).astype(float),
        "ul_mcs": ul_mcs,
        "dl_mcs": dl_mcs,
        "cqi": cqi,
        "pusch_snr": snr,
        "turbo_decoder_avg": (decoding + noise(0.25) * (1 - 0.8 * load)).clip(1, 5),
        "ul_path_loss": demand.path_loss,
        "p_ue": power,
    }


def consequences(kpis: Kpis) -> Kpis:
    """The KPIs that follow from the others, in an attack as at any other time."""
    load = kpis["ul_bitrate"] / (kpis["ul_bitrate"] + 1e6)
    decoding = kpis["turbo_decoder_avg"]
    one = np.ones_like(load)
    return {
        "epre": kpis["p_ue"] - kpis["ul_path_loss"] - 13 - 17 * load,
        "ul_phr": (21 - kpis["p_ue"] - 10 * load).clip(-16, 38),
        "ri": one + (kpis["cqi"] >= 8.5),
        "ul_rank": one,
        "ul_n_layer": one,
        "initial_ta": (kpis["ul_path_loss"] // 12).clip(4, None),
        "turbo_decoder_min": np.floor(decoding - load).clip(1, None),
        "turbo_decoder_max": np.ceil(decoding + 2 * load).clip(None, 5),
    }


def _carried(wanted: Doubles, capacity: Doubles) -> Doubles:
    return wanted * capacity / np.hypot(wanted, capacity)


def _blocks(bitrate: Doubles, rates: tuple[float, ...], blocks: tuple[float, ...]) -> Doubles:
    return np.exp(np.interp(np.log(bitrate), np.log(rates), np.log(blocks)))
