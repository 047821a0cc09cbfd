import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from learning.calibration import calibration_error, log_losses, plot_reliability, reliability
from learning.folds import grouped_folds
from learning.intervals import bootstrap_interval, group_sums
from scenedata.errors import UserError


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(2, 5), st.integers(0, 9))
def test_folds_keep_groups_whole_and_ignore_row_order(extra, folds, seed):
    groups = np.array([f"g{n}" for n in [*range(5), *extra]])
    fold = grouped_folds(groups, folds, seed)
    by_group = dict(zip(groups, fold, strict=True))
    assert [by_group[group] for group in groups] == list(fold)
    assert np.ptp(np.bincount(list(by_group.values()), minlength=folds)) <= 1
    assert list(grouped_folds(groups[::-1], folds, seed)) == list(fold[::-1])


def test_too_few_groups_is_a_message():
    with pytest.raises(UserError, match=r"Too few rooms.*has 2"):
        grouped_folds(["a", "a", "b"], 5, unit="rooms")


def test_interval_width_follows_groups_not_rows():
    groups = np.repeat(np.arange(100), 50)
    hits, trials = group_sums(groups % 2, groups), group_sums(np.ones(len(groups)), groups)
    low, high = bootstrap_interval(lambda w: [w @ hits / (w @ trials), np.nan], 100)
    assert (low[0], high[0]) == pytest.approx((0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05), abs=0.015)
    assert np.isnan(low[1])


def test_calibration_error_by_hand(tmp_path):
    probability = np.repeat([0.01, 0.2, 0.9], 50)
    truth = np.r_[np.ones(50), np.arange(50) < 10, np.arange(50) < 30]
    assert calibration_error(probability, truth) == pytest.approx(0.3 / 2)
    assert log_losses(probability, truth).mean() == pytest.approx(log_loss(truth, probability))
    assert np.isnan(calibration_error(probability[:50], truth[:50]))
    plot_reliability({"best": reliability(probability, truth)}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
