"""How the five real floods looked from the gNB.

The figures are the extremes and quartiles of the attack rows of NCSRD-DS-5GDDoS v3 (NCSR
Demokritos and Space Hellas, doi 10.5281/zenodo.13900057, CC BY 4.0). They run from the attacker
with the worst link to the one with the best. That direction is an assumption: quartiles do not
say which values occurred together.
"""

from cellward.datasets.scenario import Attack

FLOODS: dict[Attack, dict[str, tuple[float, float, float, float, float]]] = {
    "syn": {
        "ul_bitrate": (1_715_641, 5_853_771, 6_736_328, 14_077_751, 15_263_973),
        "dl_bitrate": (12_671, 35_577, 86_561, 92_935, 145_975),
        "ul_tx": (377, 944, 1_002, 1_231, 1_300),
        "dl_tx": (128, 378, 407.5, 456, 476),
        "ul_retx": (31, 86, 95, 112, 124),
        "dl_retx": (115, 87, 18.5, 2, 0),
        "ul_err": (0, 0, 0, 0, 0),
        "dl_err": (0, 0, 0, 0, 0),
        "ul_mcs": (17.1, 17.6, 17.9, 18.5, 18.9),
        "pusch_snr": (18.2, 20.3, 20.65, 21, 31.5),
        "turbo_decoder_avg": (2.664, 2.891, 2.968, 3.072, 3.173),
    },
    "icmp": {
        "ul_bitrate": (152_871, 4_076_498, 16_538_703, 19_781_456, 22_928_211),
        "dl_bitrate": (4_342, 27_129, 91_267, 93_748, 200_032),
        "ul_tx": (490, 941, 975, 1_094, 1_160),
        "dl_tx": (21, 281, 445.5, 453, 493),
        "ul_retx": (47, 86, 93.5, 207, 255),
        "dl_retx": (99, 62.25, 20, 2, 0),
        "ul_err": (3, 0, 0, 0, 0),
        "dl_err": (1, 0, 0, 0, 0),
        "ul_mcs": (10.5, 14.2, 22, 25.4, 25.8),
        "pusch_snr": (17, 21.8, 24.4, 27, 33.8),
        "turbo_decoder_avg": (3.324, 3.09, 2.764, 2.049, 1.51),
    },
    "udp": {
        "ul_bitrate": (245_101, 2_459_650, 5_819_643, 8_166_426, 10_266_549),
        "dl_bitrate": (6_856, 45_359, 82_280, 86_255, 167_753),
        "ul_tx": (244, 959, 1007.5, 1_042, 1_083),
        "dl_tx": (31, 417, 435, 462, 503),
        "ul_retx": (30, 87, 97.5, 122, 207),
        "dl_retx": (134, 97, 14, 3, 0),
        "ul_err": (1, 0, 0, 0, 0),
        "dl_err": (1, 0, 0, 0, 0),
        "ul_mcs": (6.9, 7.7, 21.05, 21.6, 22),
        "pusch_snr": (16.2, 20.7, 22.75, 25.1, 32.2),
        "turbo_decoder_avg": (1.414, 1.598, 2.478, 2.586, 2.937),
    },
    "dns": {
        "ul_bitrate": (0, 1_739_427, 5_852_754, 7_858_039, 10_452_724),
        "dl_bitrate": (0, 24_918, 81_434, 86_376, 142_504),
        "ul_tx": (15, 948.5, 968, 991, 1_137),
        "dl_tx": (16, 250.5, 392, 419, 488),
        "ul_retx": (482, 345, 98, 90, 45),
        "dl_retx": (273, 180, 9, 2, 0),
        "ul_err": (68, 45, 0, 0, 0),
        "dl_err": (8, 0, 0, 0, 0),
        "ul_mcs": (3.7, 5.2, 17.6, 18.3, 19.1),
        "pusch_snr": (-10.1, 11.3, 17.1, 22.4, 29.5),
        "turbo_decoder_avg": (4.72, 2.738, 2.34, 2.236, 2.108),
    },
    "gtpu": {
        "ul_bitrate": (0, 14_142, 24_180, 132_781, 164_368),
        "dl_bitrate": (0, 4_196, 6_706, 10_504, 74_125),
        "ul_tx": (8, 57, 107, 486, 510),
        "dl_tx": (15, 46, 90, 109, 136),
        "ul_retx": (0, 7, 28, 44, 144),
        "dl_retx": (0, 10, 21, 43, 153),
        "ul_err": (17, 0, 0, 0, 0),
        "dl_err": (15, 1, 0, 0, 0),
        "ul_mcs": (0, 4.7, 16.6, 19.2, 27),
        "pusch_snr": (-10.2, 17.8, 21.3, 25.2, 47.6),
        "turbo_decoder_avg": (3.939, 2.66, 2.487, 2.028, 1),
    },
}
