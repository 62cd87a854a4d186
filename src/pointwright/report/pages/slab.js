// A slice of the scene between two parallel planes, set by the controls in `fieldset`.
class Slab {
  static THINNEST = 1 / 2000; // Of the scene's extent. The slider's scale is logarithmic from there.

  constructor(fieldset, points, data) {
    Object.assign(this, { fieldset, points, step: data.step, box: data.box, controls: fieldset.elements });
    this.extent = Math.hypot(...moved(data.box[1], data.box[0], -1)) || 1;
    this.usualShare = Math.max(this.extent / 25, 3 * data.spacing) / this.extent;
    this.reset();
  }

  // Turns the slab off, and gives it its first thickness.
  reset() {
    this.fieldset.querySelector("[value=off]").checked = true;
    this.controls.thickness.value = 1 - Math.log(this.usualShare) / Math.log(Slab.THINNEST);
    this.#setNormal(null);
  }

  #setNormal(normal) {
    this.normal = normal; // A unit vector, or null while the slab is off.
    for (const name of ["position", "thickness", "face"]) this.controls[name].disabled = !normal;
  }

  get thickness() {
    return this.extent * Slab.THINNEST ** (1 - this.controls.thickness.value);
  }

  // Lays the slab through a place, as the radio buttons say: level, or upright and facing the camera.
  place(camera, through) {
    const [x, y] = camera.axes[0], kind = this.fieldset.querySelector(":checked").value;
    this.#setNormal({ level: [0, 0, 1], upright: [-y, x, 0] }[kind] ?? null);
    if (!this.normal) return;
    const end = (pick) => this.normal.reduce((sum, along, i) => sum + pick(...this.box.map((corner) => along * corner[i])), 0);
    const [min, max] = [end(Math.min), end(Math.max)];
    Object.assign(this.controls.position, { min, max, value: dot(this.normal, through) });
  }

  // Turns the camera to look straight at the slab, and moves its target into it.
  face(camera) {
    const [x, y, z] = this.normal;
    Object.assign(camera, z ? { elevation: 90 } : { azimuth: (Math.atan2(-y, -x) * 180) / Math.PI, elevation: 0 });
    camera.target = moved(camera.target, this.normal, this.controls.position.value - dot(this.normal, camera.target));
  }

  holds(xyz) {
    return !this.normal || Math.abs(dot(this.normal, xyz) - this.controls.position.value) <= this.thickness / 2;
  }

  // Hides the points outside the slab, by setting their colours to 0.
  cut(colours) {
    this.fieldset.querySelector(".metres").textContent = this.normal ? `${Number(this.thickness.toPrecision(2))} m` : "";
    if (!this.normal) return;
    const { count, xyz } = this.points, [a, b, c] = this.normal.map((along, axis) => along * this.step[axis]);
    const middle = Number(this.controls.position.value), half = this.thickness / 2;
    for (let point = 0; point < count; point++) {
      if (Math.abs(a * xyz[3 * point] + b * xyz[3 * point + 1] + c * xyz[3 * point + 2] - middle) > half) colours[point] = 0;
    }
  }
}
