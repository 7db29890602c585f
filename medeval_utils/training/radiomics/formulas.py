"""The features of each family, from the tables of `counts`. The first axis is always the box."""

import numpy as np
from scipy.special import entr

from medeval_utils.metrics.bootstrap import divide
from medeval_utils.training.radiomics.counts import LEVELS

GREY = np.arange(1.0, LEVELS)
GREY_GAP = np.abs(GREY[:, None] - GREY)
INTENSITIES = np.arange(256.0)
COARSEST = 1e6  # for a box of one level

Features = dict[str, np.ndarray]


def _entropy(shares: np.ndarray, axis: int | tuple[int, int] = -1) -> np.ndarray:
    return entr(shares).sum(axis) / np.log(2)


def _variance(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    mean = shares @ values
    return (shares * (values - mean[..., None]) ** 2).sum(-1)


def shape(width: np.ndarray, height: np.ndarray) -> Features:
    """The outline runs through the midpoints of the outer pixels' edges, so it cuts each corner."""
    long = np.maximum(width, height)
    short = np.minimum(width, height)
    major = 4 * np.sqrt((long**2 - 1) / 12)
    minor = 4 * np.sqrt((short**2 - 1) / 12)
    area = width * height - 0.5
    perimeter = 2 * (width + height - 2) + np.sqrt(8)
    return {
        "Elongation": divide(minor, major, 1.0),
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "MaximumDiameter": np.hypot(long, short - 1),
        "MeshSurface": area,
        "PixelSurface": width * height,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / area,
        "Sphericity": 2 * np.sqrt(np.pi * area) / perimeter,
    }


def _percentile(cumulative: np.ndarray, percent: int) -> np.ndarray:
    """From cumulative histograms, interpolated as NumPy does."""
    rank = (cumulative[:, -1:] - 1) * percent / 100
    lower = (cumulative <= np.floor(rank)).sum(1)
    upper = (cumulative <= np.ceil(rank)).sum(1)
    return lower + (upper - lower) * (rank[:, 0] % 1)


def _mean_deviation(histograms: np.ndarray) -> np.ndarray:
    shares = divide(histograms, histograms.sum(1, keepdims=True), 0.0)
    mean = shares @ INTENSITIES
    return (shares * np.abs(INTENSITIES - mean[:, None])).sum(1)


def first_order(histograms: np.ndarray, level_counts: np.ndarray) -> Features:
    count = histograms.sum(1)
    cumulative = histograms.cumsum(1)
    at = {percent: _percentile(cumulative, percent) for percent in (0, 10, 25, 50, 75, 90, 100)}
    is_typical = (at[10][:, None] <= INTENSITIES) & (at[90][:, None] >= INTENSITIES)
    level_shares = level_counts / count[:, None]

    mean = histograms @ INTENSITIES / count
    energy = histograms @ INTENSITIES**2
    centred = INTENSITIES - mean[:, None]
    weighted_squares = histograms / count[:, None] * centred**2
    variance = weighted_squares.sum(1)
    third_moment = (weighted_squares * centred).sum(1)
    fourth_moment = (weighted_squares * centred**2).sum(1)
    return {
        "10Percentile": at[10],
        "90Percentile": at[90],
        "Energy": energy,
        "TotalEnergy": energy,
        "Entropy": _entropy(level_shares),
        "Uniformity": (level_shares**2).sum(1),
        "InterquartileRange": at[75] - at[25],
        "Minimum": at[0],
        "Median": at[50],
        "Maximum": at[100],
        "Range": at[100] - at[0],
        "Mean": mean,
        "RootMeanSquared": np.sqrt(energy / count),
        "MeanAbsoluteDeviation": _mean_deviation(histograms),
        "RobustMeanAbsoluteDeviation": _mean_deviation(histograms * is_typical),
        "Variance": variance,
        "Skewness": divide(third_moment, variance**1.5, 0.0),
        "Kurtosis": divide(fourth_moment, variance**2, 0.0),
    }


def _maximal_correlation(joint: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    scale = np.sqrt(marginal[..., None] * marginal[..., None, :])
    eigenvalues = np.linalg.eigvalsh(divide(joint, scale, 0.0))
    return np.sort(np.abs(eigenvalues))[..., -2]


def cooccurrence(pairs: np.ndarray, level_counts: np.ndarray) -> Features:
    """`pairs` is (box, direction, level, level). A direction with none stays out of the mean."""
    totals = pairs.sum((2, 3))
    joint = divide(pairs, totals[..., None, None], 0.0)
    flat = joint.reshape(*totals.shape, -1)
    marginal = joint.sum(-1)
    top_level = (GREY * (level_counts > 0)).max(-1)[:, None, None]

    gaps = GREY - 1
    sums = np.arange(2.0, 2 * LEVELS - 1)
    by_gap = flat @ (GREY_GAP.reshape(-1, 1) == gaps)
    by_sum = flat @ ((GREY[:, None] + GREY).reshape(-1, 1) == sums)

    mean = marginal @ GREY
    variance = _variance(marginal, GREY)
    centred = GREY - mean[..., None]
    centred_sums = sums - 2 * mean[..., None]
    covariance = np.einsum("bdij,bdi,bdj->bd", joint, centred, centred)
    information = (2 * _entropy(marginal) - _entropy(flat)).clip(0)
    by_direction = {
        "Autocorrelation": joint @ GREY @ GREY,
        "JointAverage": mean,
        "ClusterTendency": (by_sum * centred_sums**2).sum(-1),
        "ClusterShade": (by_sum * centred_sums**2 * centred_sums).sum(-1),
        "ClusterProminence": (by_sum * (centred_sums**2) ** 2).sum(-1),
        "Contrast": by_gap @ gaps**2,
        "Correlation": divide(covariance, variance, 1.0),
        "DifferenceAverage": by_gap @ gaps,
        "DifferenceEntropy": _entropy(by_gap),
        "DifferenceVariance": _variance(by_gap, gaps),
        "Id": by_gap @ (1 / (1 + gaps)),
        "Idm": by_gap @ (1 / (1 + gaps**2)),
        "Idn": (by_gap / (1 + gaps / top_level)).sum(-1),
        "Idmn": (by_gap / (1 + (gaps / top_level) ** 2)).sum(-1),
        "InverseVariance": by_gap[..., 1:] @ (1 / gaps[1:] ** 2),
        "Imc1": divide(-information, _entropy(marginal), 0.0),
        "Imc2": np.sqrt(1 - np.exp(-2 * information)),
        "JointEnergy": (flat**2).sum(-1),
        "JointEntropy": _entropy(flat),
        "MCC": np.where(top_level[..., 0] > 1, _maximal_correlation(joint, marginal), 1),
        "MaximumProbability": flat.max(-1),
        "SumAverage": 2 * mean,
        "SumEntropy": _entropy(by_sum),
        "SumSquares": variance,
    }
    has_pairs = totals > 0
    weights = divide(has_pairs, has_pairs.sum(1, keepdims=True), 0.0)
    return {name: (values * weights).sum(1) for name, values in by_direction.items()}


def _by_level_and_size(
    counts: np.ndarray, sizes: np.ndarray, small: str, large: str, thing: str, size: str, noun: str
) -> Features:
    """One set of formulas for runs, zones and dependences, which differ in the words of the names.

    `counts` is (box, direction, level, size).
    """
    total = counts.sum((2, 3))
    shares = counts / total[..., None, None]
    by_level = shares.sum(-1)
    by_size = shares.sum(-2)
    level_concentration = (by_level**2).sum(-1)
    size_concentration = (by_size**2).sum(-1)
    by_direction = {
        f"{small}Emphasis": by_size @ sizes**-2,
        f"{large}Emphasis": by_size @ sizes**2,
        f"LowGrayLevel{noun}Emphasis": by_level @ GREY**-2,
        f"HighGrayLevel{noun}Emphasis": by_level @ GREY**2,
        f"{small}LowGrayLevelEmphasis": shares @ sizes**-2 @ GREY**-2,
        f"{small}HighGrayLevelEmphasis": shares @ sizes**-2 @ GREY**2,
        f"{large}LowGrayLevelEmphasis": shares @ sizes**2 @ GREY**-2,
        f"{large}HighGrayLevelEmphasis": shares @ sizes**2 @ GREY**2,
        "GrayLevelNonUniformity": level_concentration * total,
        "GrayLevelNonUniformityNormalized": level_concentration,
        f"{size}NonUniformity": size_concentration * total,
        f"{size}NonUniformityNormalized": size_concentration,
        "GrayLevelVariance": _variance(by_level, GREY),
        f"{thing}Variance": _variance(by_size, sizes),
        f"{thing}Entropy": _entropy(shares, (2, 3)),
        f"{thing}Percentage": 1 / (by_size @ sizes),
    }
    return {name: values.mean(1) for name, values in by_direction.items()}


def runs(counts: np.ndarray) -> Features:
    """`counts` is (box, direction, level, length)."""
    lengths = np.arange(1.0, counts.shape[-1] + 1)
    return _by_level_and_size(
        counts,
        lengths,
        small="ShortRun",
        large="LongRun",
        thing="Run",
        size="RunLength",
        noun="Run",
    )


def zones(counts: np.ndarray, sizes: np.ndarray) -> Features:
    """`counts` is (box, level, size)."""
    return _by_level_and_size(
        counts[:, None],
        sizes,
        small="SmallArea",
        large="LargeArea",
        thing="Zone",
        size="SizeZone",
        noun="Zone",
    )


def dependences(counts: np.ndarray) -> Features:
    """`counts` is (box, level, equal neighbours). A dependence includes the pixel itself."""
    features = _by_level_and_size(
        counts[:, None],
        np.arange(1.0, counts.shape[-1] + 1),
        small="SmallDependence",
        large="LargeDependence",
        thing="Dependence",
        size="Dependence",
        noun="",
    )
    del features["GrayLevelNonUniformityNormalized"]  # PyRadiomics leaves these two out
    del features["DependencePercentage"]
    return features


def grey_tone_differences(level_counts: np.ndarray, differences: np.ndarray) -> Features:
    """Both are (box, level). Sums over pairs of levels count only the levels that occur."""
    count = level_counts.sum(1)
    levels_present = (level_counts > 0).sum(1)
    shares = level_counts / count[:, None]
    first_share = shares[:, :, None]
    second_share = shares[:, None, :]
    both_occur = first_share * second_share > 0

    weighted = shares * differences
    tones = GREY * level_counts
    tone_gaps = both_occur * np.abs(tones[:, :, None] - tones[:, None, :])
    spread = (first_share * second_share * GREY_GAP**2).sum((1, 2))
    contrast = spread * differences.sum(1) / count
    pair_weights = both_occur * GREY_GAP * (weighted[:, :, None] + weighted[:, None, :])
    complexity = divide(pair_weights, first_share + second_share, 0.0)
    strength = (both_occur * (first_share + second_share) * GREY_GAP**2).sum((1, 2))
    return {
        "Coarseness": divide(np.ones(1), weighted.sum(1), COARSEST),
        "Contrast": divide(contrast, levels_present * (levels_present - 1), 0.0),
        "Busyness": divide(weighted.sum(1), tone_gaps.sum((1, 2)) / count, 0.0),
        "Complexity": complexity.sum((1, 2)) / count,
        "Strength": divide(strength, differences.sum(1), 0.0),
    }
