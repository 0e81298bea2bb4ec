"""The linear flows' coefficients, against matrix exponentials in 60 digits."""

import mpmath
import pytest

TIMES = [1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.125, 0.5, 2.0, 7.0]


def exact(time, friction, amplitude, temperature, stiffness):
    with mpmath.workdps(60 + int(friction * time)):
        drift = mpmath.matrix([[0, 1], [-stiffness, -friction]])
        # Van Loan's block exponential holds the covariance; a third row holds the forced response.
        block = mpmath.zeros(4)
        block[:2, :2], block[2:, 2:] = -drift, drift.T
        block[1, 3] = 2 * mpmath.mpf(friction) * amplitude * temperature
        blocks = mpmath.expm(block * time)
        covariance = blocks[2:, 2:].T * blocks[:2, 2:]
        forced = mpmath.zeros(3)
        forced[:2, :2], forced[1, 2] = drift, -amplitude
        mean = mpmath.expm(forced * time)
        moments = {"var_x": covariance[0, 0], "cov_xv": covariance[0, 1], "var_v": covariance[1, 1]}
        for row, to in enumerate("xv"):
            for column, source in enumerate(["x", "v", "gradient"]):
                moments[f"{to}_from_{source}"] = mean[row, column]
        return {name: float(value) for name, value in moments.items()}


@pytest.mark.parametrize(
    ("friction", "amplitude", "temperature", "stiffness"),
    [
        (2, 1, 1, 0),
        (0.1, 1, 3, 0),
        (10, 0.01, 1, 0),
        (2, 1, 1, 1),
        (0.5, 1, 1, 1),
        (5, 1, 1, 1),
        (2 + 1e-9, 1, 1, 1),
    ],
)
def test_coefficients_are_right_to_twelve_digits(core, friction, amplitude, temperature, stiffness):
    for time in TIMES:
        found = core.flow_moments(time, friction, amplitude, temperature, stiffness)
        expected = exact(time, friction, amplitude, temperature, stiffness)
        assert found == pytest.approx(expected, rel=1e-12, abs=0), time
