const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const moved = (xyz, direction, by) => xyz.map((value, axis) => value + by * direction[axis]);

// An orbit camera around `target`, with z up. Lengths are in metres, and angles in degrees.
class Camera {
  // Returns the focal length in pixels, for a view of this size.
  static focal = (width, height) => Math.max(1.2 * width, 1.6 * height);

  // Returns three unit vectors: the screen's right, its up, and the direction of view.
  get axes() {
    const [turn, rise] = [this.azimuth, this.elevation].map((angle) => (angle * Math.PI) / 180);
    const [c, s, level, up] = [Math.cos(turn), Math.sin(turn), Math.cos(rise), Math.sin(rise)];
    return [[-s, c, 0], [-c * up, -s * up, level], [-c * level, -s * level, -up]];
  }

  get eye() {
    return moved(this.target, this.axes[2], -this.distance);
  }

  // Returns a function that projects a position to its pixel and its depth, which is positive in front.
  projector(width, height) {
    const [axes, eye, focal] = [this.axes, this.eye, Camera.focal(width, height)];
    return (xyz) => {
      const [x, y, depth] = axes.map((axis) => dot(axis, moved(xyz, eye, -1)));
      return [width / 2 + (focal * x) / depth, height / 2 - (focal * y) / depth, depth];
    };
  }

  turn(azimuth, elevation) {
    this.azimuth += azimuth;
    this.elevation = Math.max(-90, Math.min(90, this.elevation + elevation));
  }

  // Moves the scene by these shares of the focal length.
  pan(right, down) {
    const [across, up] = this.axes;
    this.target = moved(moved(this.target, across, -right * this.distance), up, down * this.distance);
  }

  // Zooms so that the position `fixed` stays on the same pixel.
  zoom(factor, fixed = this.target) {
    factor = Math.max(this.nearest, Math.min(this.farthest, this.distance * factor)) / this.distance;
    this.target = moved(fixed, moved(this.target, fixed, -1), factor);
    this.distance *= factor;
  }

  // Moves as close as it can while all the places stay in view. The angles do not change.
  frame(places, width, height) {
    const axes = this.axes, focal = Camera.focal(width, height);
    const reach = (along) => places.reduce((most, xyz) => Math.max(most, dot(xyz, along)), -Infinity);
    // Two planes from opposite edges of the screen touch the places, and meet where the eye may be.
    const [[x, backX], [y, backY]] = [width, height].map((size, side) => {
      const slope = (0.46 * size) / focal, ahead = axes[2].map((value) => -slope * value);
      const [high, low] = [1, -1].map((sign) => reach(moved(ahead, axes[side], sign)));
      return [(high - low) / 2, (high + low) / (2 * slope)];
    });
    const depth = places.reduce((sum, xyz) => sum + dot(xyz, axes[2]), 0) / places.length;
    this.target = [x, y, depth].reduce((sum, by, side) => moved(sum, axes[side], by), [0, 0, 0]);
    this.distance = Math.max(depth + Math.max(backX, backY), 20 * this.nearest);
  }
}
