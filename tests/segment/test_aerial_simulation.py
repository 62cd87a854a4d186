import numpy as np

from shipped.aerial.flight import scan_site
from shipped.aerial.grid import Course, Frame
from shipped.aerial.roads import add_road
from shipped.aerial.simulation import simulate_site
from shipped.aerial.site import BRIDGE, BUILDING, FLOODED, GROUND, WATER, Site


def test_the_same_seed_gives_the_same_site():
    first, again, other = (simulate_site(seed, side=60, density=1) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_simulated_scanner_sees_a_box_on_a_slope_where_it_stands():
    site = Site(50, 0.1)
    site.ground = 0.2 * site.measure_offsets(Frame(25.0, 25.0, 0.0))[0]
    site.build(site.cover(Frame(25.0, 25.0, 0.0), 20, 10), 6.0, BUILDING, 1.0)
    returns = scan_site(site, 10, np.random.default_rng(0))
    roof = returns[(np.abs(returns[:, :2] - 25) < (9.5, 4.5)).all(axis=1)]
    # Of up to three strips, only the first is sure to cover the whole site.
    assert 0.3 < len(roof) / (19 * 9 * 10) < 1.1
    assert (roof[:, 6] == BUILDING).all()
    np.testing.assert_allclose(roof[:, 2], 6, atol=0.2)
    ground = returns[returns[:, 6] == GROUND]
    np.testing.assert_allclose(ground[:, 2], 0.2 * (ground[:, 0] - 25), atol=0.2)


def test_a_road_crosses_a_canal_on_a_bridge_that_meets_the_ground_at_both_ends():
    site, rng = Site(100, 0.25), np.random.default_rng(0)
    canal = site.cover(Frame(50.0, 50.0, 0.0), 20, 200).cells
    site.ground[canal], site.use[canal] = -2, FLOODED
    add_road(site, rng, Course(Frame(50.0, 50.0, 0.0), 200), 3.5)
    returns = scan_site(site, 4, rng)
    road = returns[np.abs(returns[:, 1] - 50) < 1]
    deck = road[road[:, 6] == BRIDGE, 0]
    # Slanted beams also see the ground and the water under the deck.
    road = road[(road[:, 6] == BRIDGE) | (road[:, 0] < deck.min()) | (road[:, 0] > deck.max())]
    z, labels = road[np.argsort(road[:, 0])][:, [2, 6]].T
    assert deck.min() < 40.5
    assert deck.max() > 59.5
    assert labels[0] == labels[-1] == GROUND
    assert np.abs(np.diff(z)).max() < 0.5
    np.testing.assert_allclose(returns[returns[:, 6] == WATER, 2], -2, atol=0.4)
