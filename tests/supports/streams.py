"""An endless simulated stream from a face, through which people walk and dust drifts."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.simulate.lidar import Dust
from pointwright.simulate.rays import Hits, RayCaster
from pointwright.supports.sheet import Sheet
from pointwright.supports.simulation.materials import COAL
from pointwright.supports.simulation.options import FaceOptions
from pointwright.supports.simulation.run import SimulatedRun
from pointwright.supports.simulation.scanner import make_scanner
from pointwright.supports.simulation.surroundings import build_person

REACH = 7.0
"""People and dust stay within this many metres of the middle of the face."""
SMALL_FACE = {"seed": 7, "supports": 6, "legs": 2, "size": "20/40", "detail": 0.3, "noise": 0.015}
SMALL_FACE |= {"mount": "tilted", "beams": "os0-32", "people": 1, "plumes": 2}


class Person:
    """Walks up and down the walkway, and often stops for some seconds."""

    def __init__(self, road, rng):
        mesh = build_person(min(rng.uniform(1.6, 1.9), road.headroom - 0.3), rng)
        self.caster, self.road, self.rng = RayCaster(mesh.vertices, mesh.faces), road, rng
        self.x = road.walkway + rng.uniform(0.25, 0.5)
        self.y, self.speed, self.yaw = rng.uniform(-REACH, REACH), 0.0, 90.0

    def step(self):
        if self.rng.random() < 0.02 or abs(self.y) > REACH:
            way = -np.sign(self.y) if abs(self.y) > REACH / 2 else self.rng.choice([-1, 0, 0, 1])
            self.speed, self.yaw = way * self.rng.uniform(0.5, 1.3), self.rng.uniform(0, 360)
        self.y += self.speed / 10

    def block(self, origins, directions, ranges):
        """Shorten the ranges of the rays that meet this person, and return their rows."""
        place = self.road.to_seam(self.x, self.y)
        away = place[:2] - origins[0, :2]
        if (distance := np.hypot(*away)) < 0.5:  # Nobody walks through the sensor.
            place[:2] += away * (0.5 / distance - 1)
        offset = place + np.array([0, 0, 0.9]) - origins[0]
        rows = np.flatnonzero(offset @ offset - (directions @ offset).clip(0) ** 2 < 1.2**2)
        turn = transform_from_euler(yaw=self.yaw)[:3, :3]
        hits = self.caster.cast((origins[rows] - place) @ turn, directions[rows] @ turn).ranges
        rows, hits = rows[hits < ranges[rows]], hits[hits < ranges[rows]]
        ranges[rows] = hits
        return rows


class Stream:
    """Sweeps at 10 Hz of a face without faults. `repose` moves a support from the next one on."""

    def __init__(self, seed, motion="fixed", speed=0.5, people=3, plumes=4, **options):
        plain = {"supports": 14, "faults": [], "stepped": False, "dust": 0.5}
        self.scanner, rng = make_scanner(seed, FaceOptions(**(plain | options)))
        self.sheet = Sheet(**self.scanner.face.design.to_sheet())
        self.run, self.number = SimulatedRun(self.scanner, speed, motion, rng.spawn(1)[0]), 0
        self.is_fixed, self._hits = motion == "fixed", None
        if self.is_fixed:
            self.stand_at(rng.uniform(-1, 1))
        road = self.scanner.face.roadway
        self.people = [Person(road, rng) for _ in range(people)]
        self._haze = self.scanner.lidar.dust.haze
        low, high = (0, -REACH, 0.3 * road.headroom), (road.coal, REACH, 0.95 * road.headroom)
        self._plumes = rng.uniform(low, high, (plumes, 3))
        self._air_speeds = rng.uniform(0.3, 2, plumes)
        self._widths, self._depths = rng.uniform(0.3, 0.9, plumes), rng.uniform(0.2, 1.2, plumes)

    @property
    def time(self):
        """The stamp of the next sweep."""
        return self.number / 10

    def fork(self):
        """Return a stream that goes on from here, and leaves this one as it is."""
        casters = [self.scanner.face.caster, *(person.caster for person in self.people)]
        return deepcopy(self, {id(one): one for one in (self.scanner.face, *casters)})

    def stand_at(self, y, speed=0.0):
        """Put the sensor at this place along the face, from which it goes on at this speed."""
        start, self.is_fixed, self._hits = self.time, not speed, None
        self.run.travel = self.run.travel._replace(position=lambda t: y + speed * (t - start))

    def find_nearest(self, world_from_sensor):
        """Return the true number of the support beside the sensor."""
        seam_from_map = np.linalg.inv(self.scanner.face.map_from_seam)
        y = (seam_from_map @ world_from_sensor)[1, 3]
        return int(np.abs(self.scanner.face.roadway.positions - y).argmin()) + 1

    def list_shown_canopies(self, least=80):
        """Return the numbers of the canopies that have this many true points near their legs."""
        cloud, _, poses = self.run.scan_sweep(self.number)
        face = self.scanner.face
        seam_from_lidar = np.linalg.inv(face.map_from_seam) @ poses[0]
        x, y, _ = transform_points(cloud.xyz[cloud.labels == 1], seam_from_lidar).T
        slots = np.abs(y[(x > -0.8) & (x < 1.6), None] - face.roadway.positions).argmin(axis=1)
        return (np.flatnonzero(np.bincount(slots) >= least) + 1).tolist()

    def repose(self, number, **change):
        self.set_face(self.scanner.face.repose(number, **change))

    def set_face(self, face):
        self.scanner.face, self._hits = face, None

    def __next__(self):
        """Return the next `SimulatedSweep`."""
        for person in self.people:
            person.step()
        x, y, z = self._plumes.T
        y = (y + self._air_speeds * self.time + REACH) % (2 * REACH) - REACH
        centres = self.scanner.face.roadway.to_seam(x, y, z)
        dust = Dust(centres, self._widths, self._depths, self._haze)
        self.scanner.lidar = replace(self.scanner.lidar, scene=self, dust=dust)
        self.number += 1
        return self.run.scan_sweep(self.number - 1)

    def cast(self, origins, directions):
        """Cast the scanner's rays at the face and the people."""
        face = self.scanner.face
        if self._hits is None or not self.is_fixed:
            self._hits = face.caster.cast(origins, directions)
            self._other = np.argmax(face.mesh.materials == COAL)
        hits = Hits(*(column.copy() for column in self._hits))
        for person in self.people:
            rows = person.block(origins, directions, hits.ranges)
            hits.triangles[rows], hits.cosines[rows] = self._other, 1
        return hits

    def feed(self, watch, seconds, source="up"):
        """Give a watch sweeps with their "pose", "imu", "up" or nothing. Return its events."""
        events = []
        for _ in range(round(10 * seconds)):
            if source == "imu":
                watch.add_imu(self.run.read_imu(self.number), self.run.imu_from_lidar)
            cloud, times, poses = next(self)
            given = {
                "pose": {"world_from_sensor": poses[0]},
                "imu": {"point_times": cloud.fields["time"]},
                "up": {"up": poses[0, 2, :3]},
            }
            events += watch.add_sweep(cloud, times[0], **given.get(source, {}))
        return events

    def locate_sensor(self):
        """Return the sensor's pose on the map at the next sweep."""
        y = self.run.travel.position(np.array([self.time]))
        return self.scanner.face.map_from_seam @ self.scanner.seam_from_lidar(y)[0]
