import numpy as np
import pytest
from scipy.optimize import fsolve

from pointwright.errors import UsageError
from pointwright.supports.simulation.design import LINKAGES

HINGE_HEIGHTS = {"17/35": (1.35, 3.15), "20/40": (1.6, 3.6), "28/64": (2.3, 5.9)}


@pytest.mark.parametrize("name", LINKAGES)
def test_the_hinge_covers_its_range_within_80_mm_of_a_vertical_line(name):
    linkage = LINKAGES[name]
    # The angles are given to the degree.
    below, above = linkage.solve_for_angle(np.add(linkage.rear_angles, [[-1], [1]])).hinge[..., 1]
    assert ((below < HINGE_HEIGHTS[name]) & (above > HINGE_HEIGHTS[name])).all()
    hinges = linkage.solve_for_angle(np.linspace(*linkage.rear_angles, 100)).hinge
    assert np.ptp(hinges[:, 0]) < 0.08
    assert (np.diff(hinges[:, 1]) > 0).all()


@pytest.mark.parametrize("name", LINKAGES)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_the_pins_agree_with_a_numerical_solution_of_the_bar_lengths(name, share):
    linkage = LINKAGES[name].scale(1.3)
    height = np.interp(share, (0, 1), linkage.hinge_heights)

    def places(unknown):
        x, slope = unknown
        hinge, along = np.array([x, height]), np.array([np.cos(slope), np.sin(slope)])
        rear = hinge - linkage.shield * along
        return rear, rear + linkage.gap * along, hinge

    def misfits(unknown):
        rear, front, _ = places(unknown)
        lengths = np.linalg.norm([rear, front - linkage.front_base], axis=1)
        return lengths - (linkage.rear_link, linkage.front_link)

    solved = places(fsolve(misfits, (0.45 * linkage.shield, 0.2 + 0.7 * share)))
    np.testing.assert_allclose(linkage.solve_for_height(height), solved, atol=1e-4)


def test_a_height_out_of_reach_is_refused():
    with pytest.raises(UsageError, match=r"not at 4\.00 m"):
        LINKAGES["20/40"].solve_for_height(4)
