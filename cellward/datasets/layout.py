"""The 58 columns of NCSRD's merged file, and the identifiers that fill them."""

import polars as pl

COLUMNS = """
    _time imeisv 5g_tmsi amf_ue_id bearer_0_apn bearer_0_dl_total_bytes bearer_0_ip bearer_0_ipv6
    bearer_0_pdu_session_id bearer_0_qos_flow_id bearer_0_sst bearer_0_ul_total_bytes bearer_1_apn
    bearer_1_dl_total_bytes bearer_1_ip bearer_1_pdu_session_id bearer_1_qos_flow_id bearer_1_sst
    bearer_1_ul_total_bytes dl_bitrate ran_id ran_plmn ran_ue_id registered rnti t3512 tac tac_plmn
    ue_aggregate_max_bitrate_dl ue_aggregate_max_bitrate_ul ul_bitrate bearer_1_ipv6 cell ul_retx
    ul_err ul_mcs ul_n_layer ul_path_loss ul_phr ul_rank dl_err dl_mcs dl_retx dl_tx cqi epre
    initial_ta p_ue pusch_snr ri turbo_decoder_avg turbo_decoder_max turbo_decoder_min ul_tx cell_id
    attack malicious attack_number
""".split()  # noqa: SIM905

DECIMALS = {
    "ul_mcs": 1,
    "dl_mcs": 1,
    "ul_path_loss": 1,
    "epre": 1,
    "pusch_snr": 1,
    "turbo_decoder_avg": 3,
}
"""Every other KPI is a whole number."""

_CONSTANTS = {
    "bearer_0_pdu_session_id": 1,
    "bearer_0_qos_flow_id": 1,
    "bearer_0_sst": 1,
    "bearer_1_pdu_session_id": 2,
    "bearer_1_qos_flow_id": 1,
    "bearer_1_sst": 1,
    "ran_id": 74565,
    "ran_plmn": 101,
    "registered": "True",
    "t3512": 1800,
    "tac": 100,
    "tac_plmn": 101,
    "ue_aggregate_max_bitrate_dl": 5_000_000_000,
    "ue_aggregate_max_bitrate_ul": 2_000_000_000,
}


def device_columns(devices: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Add what never changes to one row per subscriber, which has `internet_bearer`."""
    number = pl.int_range(pl.len()) + 1
    host = pl.format("{}.{}", number // 256 % 256, number % 256)
    # No real type allocation code starts with 00, so these name no real device.
    columns = {"imeisv": (number + seed % 10**7 * 10**7).cast(pl.String).str.zfill(16)}
    for bearer in (0, 1):
        internet = pl.col("internet_bearer") == bearer
        network = number // 65536 + 20 + 20 * bearer
        ipv6 = pl.format("2001:db8:{}:{}::", number // 10_000, number % 10_000)
        columns |= {
            f"bearer_{bearer}_apn": pl.when(internet)
            .then(pl.lit("internet"))
            .otherwise(pl.lit("ims")),
            f"bearer_{bearer}_ip": pl.format("10.{}.{}", network, host),
            f"bearer_{bearer}_ipv6": pl.when(~internet).then(ipv6),
        }
    return devices.with_columns(**columns, **{k: pl.lit(v) for k, v in _CONSTANTS.items()})


def spell_time(rows: pl.DataFrame) -> pl.DataFrame:
    """As the real CSV has it: UTC without a zone, and without a fraction on a whole second."""
    text = pl.col("_time").dt.to_string("%Y-%m-%d %H:%M:%S%.6f")
    return rows.with_columns(text.str.strip_suffix(".000000"))
