"""Lists the instance families of the built-in catalog, as rules from which their types follow.

Prices are AWS's on-demand list prices in us-east-1 of July 2026, in dollars an hour.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Family(NamedTuple):
    """A family whose price, memory and local disk grow in step with its vCPUs."""

    price: float  # of one vCPU
    gib: float  # for each vCPU
    sizes: tuple[int, ...]  # in vCPUs
    local_gb: float = 0  # for each vCPU
    metal: Mapping[str, int] = {}  # the vCPUs of each bare-metal size
    metal_premium: float = 1.0  # times the price, for the smallest of those


class Accelerated(NamedTuple):
    """A family with GPUs or Neuron chips, whose sizes are each priced alone."""

    chip: str
    chip_mib: int
    gib: float  # for each vCPU
    sizes: Mapping[int, tuple[float, int, int, int]]  # by vCPUs: price, chips, local GB, interfaces


_TO_32 = (2, 4, 8, 16, 32)
_TO_64 = (*_TO_32, 48, 64)
_TO_96, _TO_128 = (*_TO_64, 96), (*_TO_64, 96, 128)
_TO_192, _TO_384 = (*_TO_96, 192), (*_TO_128, 192, 384)
_C5_SIZES = (2, 4, 8, 16, 36, 48, 72, 96)
_DENSE_SIZES = (2, 4, 8, 12, 24, 48)
_NVME_5, _NVME_6, _NVME_DENSE = 37.5, 59.375, 234.375
_METAL_96_192 = {"metal-24xl": 96, "metal-48xl": 192}
_METAL_192_384 = {"metal-48xl": 192, "metal-96xl": 384}

# By suffix: the price of a vCPU in the c, m and r family, or 0; then the rest of a `Family`.
_GENERAL: tuple[tuple[str, tuple[float, ...], tuple[int, ...], float, dict[str, int], float], ...]
_GENERAL = (
    ("4", (0, 0.05, 0), (2, 4, 8, 16, 40, 64), 0, {}, 1),
    ("5", (0.0425, 0.048, 0.063), _TO_96, 0, {"metal": 96}, 1),
    ("5a", (0.0385, 0.043, 0.0565), _TO_96, 0, {}, 1),
    ("5ad", (0.043, 0.0515, 0.0655), _TO_96, _NVME_5, {}, 1),
    ("5b", (0, 0, 0.0745), _TO_96, 0, {"metal": 96}, 1.1),
    ("5d", (0.048, 0.0565, 0.072), _TO_96, _NVME_5, {"metal": 96}, 1),
    ("5dn", (0, 0.068, 0.0835), _TO_96, _NVME_5, {"metal": 96}, 1),
    ("5n", (0, 0.0595, 0.0745), _TO_96, 0, {"metal": 96}, 1),
    ("5zn", (0, 0.08258, 0), _DENSE_SIZES, 0, {"metal": 48}, 1.1),
    ("6a", (0.03825, 0.0432, 0.0567), (*_TO_128, 192), 0, {"metal": 192}, 1),
    ("6i", (0.0425, 0.048, 0.063), _TO_128, 0, {"metal": 128}, 1),
    ("6id", (0.0504, 0.059325, 0.0756), _TO_128, _NVME_6, {"metal": 128}, 1),
    ("6idn", (0, 0.07956, 0.0977), _TO_128, _NVME_6, {"metal": 128}, 1),
    ("6in", (0.0567, 0.06961, 0.08717), _TO_128, 0, {"metal": 128}, 1),
    ("6g", (0.034, 0.0385, 0.0504), (1, *_TO_64), 0, {"metal": 64}, 1.06),
    ("6gd", (0.0384, 0.0452, 0.0576), (1, *_TO_64), _NVME_6, {"metal": 64}, 1.06),
    ("6gn", (0.0432, 0, 0), (1, *_TO_64), 0, {}, 1),
    ("7a", (0.05132, 0.05796, 0.076075), (1, *_TO_128, 192), 0, {"metal-48xl": 192}, 1),
    ("7i", (0.044625, 0.0504, 0.06615), _TO_192, 0, _METAL_96_192, 1.1),
    ("7i-flex", (0.0424, 0.04788, 0), _TO_64, 0, {}, 1),
    ("7iz", (0, 0, 0.093), (*_TO_64, 128), 0, {"metal-16xl": 64, "metal-32xl": 128}, 1.1),
    ("7g", (0.03625, 0.0408, 0.05355), (1, *_TO_64), 0, {"metal": 64}, 1),
    ("7gd", (0.04536, 0.05339, 0.06804), (1, *_TO_64), _NVME_6, {"metal": 64}, 1),
    ("7gn", (0.0624, 0, 0), (1, *_TO_64), 0, {"metal": 64}, 1),
    ("8a", (0.05388, 0.06086, 0.07988), (1, *_TO_192), 0, _METAL_96_192, 1.1),
    ("8azn", (0, 0.1032, 0), (1, 2, 4, 12, 24, 48, 96), 0, {}, 1),
    ("8i", (0.04686, 0.05292, 0.06946), _TO_384, 0, _METAL_192_384, 1.1),
    ("8i-flex", (0.04451, 0.05027, 0.06599), _TO_64, 0, {}, 1),
    ("8ib", (0.06804, 0.08354, 0.1046), _TO_384, 0, _METAL_192_384, 1.1),
    ("8id", (0.05544, 0.06526, 0.08316), _TO_384, _NVME_6, _METAL_192_384, 1.1),
    ("8idb", (0, 0.09547, 0.1172), _TO_384, _NVME_6, _METAL_192_384, 1.1),
    ("8idn", (0, 0.09547, 0.1172), _TO_384, _NVME_6, _METAL_192_384, 1.1),
    ("8in", (0.06804, 0.08354, 0.1046), _TO_384, 0, _METAL_192_384, 1.1),
    ("8ine", (0.08505, 0.1044, 0), (*_TO_32, 48), 0, {}, 1),
    ("8g", (0.03988, 0.04488, 0.05891), (1, *_TO_192), 0, _METAL_96_192, 1.1),
    ("8gb", (0.05925, 0.07275, 0.09109), (1, *_TO_192), 0, {}, 1),
    ("8gd", (0.04899, 0.05766, 0.07348), (1, *_TO_192), _NVME_6, _METAL_96_192, 1.1),
    ("8gn", (0.05925, 0.07275, 0.09109), (1, *_TO_192), 0, _METAL_96_192, 1.06),
    ("9g", (0.04347, 0.04892, 0), (1, *_TO_192), 0, {"metal-48xl": 192}, 1.1),
    ("9gd", (0.0534, 0.06285, 0), (1, *_TO_192), _NVME_6, {"metal-48xl": 192}, 1.1),
)

_OTHERS = {
    "c4": Family(0.04975, 1.875, (2, 4, 8, 16)),
    "c5": Family(0.0425, 2, _C5_SIZES, 0, {"metal": 96}),
    "c5d": Family(0.048, 2, _C5_SIZES, 25, {"metal": 96}),
    "c5n": Family(0.054, 2.625, (2, 4, 8, 16, 36, 72), 0, {"metal": 72}),
    "r4": Family(0.0665, 7.625, (*_TO_32, 64)),
    "i3": Family(0.078, 7.625, (*_TO_32, 64), 237.5),
    "i3en": Family(0.113, 8, (*_DENSE_SIZES, 96), 625, {"metal": 96}),
    "i4g": Family(0.07722, 8, (*_TO_32, 64), _NVME_DENSE),
    "i4i": Family(0.0858, 8, _TO_128, _NVME_DENSE, {"metal": 128}),
    "i7i": Family(0.09438, 8, _TO_192, _NVME_DENSE, _METAL_96_192, 1.06),
    "i7ie": Family(0.13, 8, (*_DENSE_SIZES, 72, 96, 192), 625, _METAL_96_192, 1.065),
    "i8g": Family(0.0858, 8, _TO_192, _NVME_DENSE, _METAL_96_192, 1.1),
    "i8ge": Family(0.1186, 8, (*_DENSE_SIZES, 72, 96, 192), 625, _METAL_96_192, 1.065),
    "im4gn": Family(0.09095, 4, (*_TO_32, 64), 468.75),
    "is4gen": Family(0.1441, 6, (1, *_TO_32), 937.5),
    "x2gd": Family(0.0835, 16, (1, *_TO_64), _NVME_6, {"metal": 64}, 1.1),
    "x2idn": Family(0.1042, 16, (64, 96, 128), _NVME_6 / 2, {"metal": 128}),
    "x2iedn": Family(0.2084, 32, (4, 8, 16, 32, 64, 96, 128), _NVME_6 / 2, {"metal": 128}),
    "x2iezn": Family(0.2085, 32, (8, 16, 24, 32, 48), 0, {"metal": 48}),
    "x8g": Family(0.0977, 16, (1, *_TO_192), 0, _METAL_96_192, 1.1),
    "x8i": Family(0.1094, 16, (*_TO_128, 192, 256)),
    "z1d": Family(0.093, 8, _DENSE_SIZES, _NVME_5, {"metal": 48}),
}

# The price of a GiB; then each size's vCPUs, GiB, interfaces and addresses an interface.
BURSTABLE = {"t3": 0.0104, "t3a": 0.0094, "t4g": 0.0084, "t2": 0.0116}
BURSTABLE_SIZES = {
    "nano": (2, 0.5, 2, 2),
    "micro": (2, 1, 2, 2),
    "small": (2, 2, 3, 4),
    "medium": (2, 4, 3, 6),
    "large": (2, 8, 3, 12),
    "xlarge": (4, 16, 4, 15),
    "2xlarge": (8, 32, 4, 15),
}

ACCELERATED = {
    "g4dn": Accelerated("T4", 16384, 4, {
        4: (0.526, 1, 125, 3), 8: (0.752, 1, 225, 3), 16: (1.204, 1, 225, 3),
        32: (2.176, 1, 900, 4), 48: (3.912, 4, 900, 8), 64: (4.352, 1, 900, 4),
    }),
    "g5": Accelerated("A10G", 22888, 4, {
        4: (1.006, 1, 250, 4), 8: (1.212, 1, 450, 4), 16: (1.624, 1, 600, 8),
        32: (2.448, 1, 900, 8), 48: (5.672, 4, 3800, 15), 64: (4.096, 1, 1900, 8),
        96: (8.144, 4, 3800, 15), 192: (16.288, 8, 7600, 7),
    }),
    "g5g": Accelerated("T4g", 16384, 2, {
        4: (0.42, 1, 0, 4), 8: (0.556, 1, 0, 4), 16: (0.828, 1, 0, 8), 32: (1.372, 1, 0, 8),
        64: (2.744, 2, 0, 15),
    }),
    "g6": Accelerated("L4", 22888, 4, {
        4: (0.8048, 1, 250, 4), 8: (0.9776, 1, 450, 4), 16: (1.3232, 1, 600, 8),
        32: (2.0144, 1, 900, 8), 48: (4.6016, 4, 3760, 8), 64: (3.3968, 1, 1880, 15),
        96: (6.6752, 4, 3760, 15), 192: (13.3504, 8, 7520, 15),
    }),
    "g6e": Accelerated("L40S", 45776, 8, {
        4: (1.861, 1, 250, 4), 8: (2.242, 1, 450, 4), 16: (3.004, 1, 600, 8),
        32: (4.529, 1, 900, 8), 48: (10.49, 4, 3800, 8), 64: (7.577, 1, 1900, 15),
        96: (15.07, 4, 3800, 7), 192: (30.13, 8, 7600, 7),
    }),
    "gr6": Accelerated("L4", 22888, 8, {16: (1.539, 1, 600, 8), 32: (2.446, 1, 900, 8)}),
    "g7": Accelerated("RTX PRO 4500", 32768, 4, {
        8: (2.52, 1, 440, 4), 16: (3.042, 1, 875, 8), 32: (4.086, 1, 930, 8),
        48: (7.128, 2, 1900, 8), 96: (14.26, 4, 3800, 15), 192: (28.51, 8, 7600, 15),
    }),
    "g7e": Accelerated("RTX PRO Server 6000", 98304, 8, {
        8: (3.363, 1, 1900, 4), 16: (3.998, 1, 1900, 8), 32: (5.268, 1, 1900, 8),
        48: (8.286, 2, 3800, 8), 96: (16.57, 4, 7600, 7), 192: (33.14, 8, 15200, 7),
    }),
    "p3dn": Accelerated("V100", 32768, 8, {96: (31.21, 8, 1800, 15)}),
    "p4d": Accelerated("A100", 40960, 12, {96: (21.9576, 8, 8000, 15)}),
    "p4de": Accelerated("A100", 81920, 12, {96: (27.45, 8, 8000, 15)}),
    "p5": Accelerated("H100", 81920, 32 / 3, {16: (6.88, 1, 3800, 4), 192: (55.04, 8, 30400, 4)}),
    "p5en": Accelerated("H200", 144384, 32 / 3, {192: (63.3, 8, 30400, 4)}),
    "p6-b200": Accelerated("B200", 183359, 32 / 3, {192: (113.9, 8, 30400, 4)}),
    "p6-b300": Accelerated("B300", 275040, 64 / 3, {192: (142.4, 8, 30400, 4)}),
    "inf1": Accelerated("Inferentia", 8192, 2, {
        4: (0.228, 1, 0, 3), 8: (0.362, 1, 0, 3), 24: (1.18, 4, 0, 8), 96: (4.721, 16, 0, 8),
    }),
    "inf2": Accelerated("Inferentia2", 32768, 4, {
        4: (0.7582, 1, 0, 4), 32: (1.96786, 1, 0, 8), 96: (6.49063, 6, 0, 15),
        192: (12.9813, 12, 0, 15),
    }),
    "trn1": Accelerated("Trainium", 32768, 4, {8: (1.344, 1, 474, 4), 128: (21.5, 16, 7600, 8)}),
    "trn1n": Accelerated("Trainium", 32768, 4, {128: (24.78, 16, 7600, 8)}),
}  # fmt: skip


def regular_families() -> dict[str, Family]:
    """Returns the families that are neither burstable nor accelerated, by name."""
    general = {
        category + suffix: Family(price, gib, sizes, local_gb, metal, premium)
        for suffix, prices, sizes, local_gb, metal, premium in _GENERAL
        for category, gib, price in zip("cmr", (2, 4, 8), prices, strict=True)
        if price
    }
    return general | _OTHERS
