function decodeBase64(encoded) {
  const text = atob(encoded), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

// Decodes what page.py has compressed: integer x, y and z, and then a plane of bytes for
// the panels and one for each colouring.
async function unpackPoints(deflated, { count, colourings }) {
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const plane = (index) => bytes.subarray(index * count, (index + 1) * count);

  const xyz = new Int32Array(3 * count);
  for (let axis = 0; axis < 3; axis++) {
    const [a, b, c, d] = [0, 1, 2, 3].map((byte) => plane(4 * axis + byte));
    for (let point = 0, sum = 0; point < count; point++) {
      const move = a[point] | (b[point] << 8) | (c[point] << 16) | (d[point] << 24);
      xyz[3 * point + axis] = sum = (sum + ((move >>> 1) ^ -(move & 1))) | 0;
    }
  }
  const summed = (index) => {
    const values = plane(index);
    for (let point = 1; point < count; point++) values[point] += values[point - 1];
    return values;
  };
  return { count, xyz, panels: summed(12), codes: colourings.map((_, index) => summed(13 + index)) };
}
