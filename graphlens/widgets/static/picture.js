// What heat maps and plots share: reading the elements that Python chose, spelling them, and colours.

const FONT = "10px system-ui, sans-serif";
const NONFINITE = [230, 0, 126];
const MASKED = [128, 134, 145];
// Viridis, whose lightness rises steadily, so that it reads without colour vision too.
const SEQUENTIAL = [[68, 1, 84], [71, 45, 123], [59, 82, 139], [44, 114, 142], [33, 145, 140], [40, 174, 128], [94, 201, 98], [173, 220, 48], [253, 231, 37]];
const DIVERGING = {
  light: [[13, 54, 128], [47, 118, 200], [146, 192, 234], [246, 246, 246], [250, 186, 122], [222, 108, 28], [133, 47, 4]],
  dark: [[190, 226, 255], [80, 156, 240], [38, 88, 158], [30, 34, 43], [146, 78, 26], [236, 138, 46], [255, 224, 170]],
};
const ARRAY_TYPES = { Float32Array, Float64Array, Int8Array, Int16Array, Int32Array, BigInt64Array, Uint8Array, Uint16Array, Uint32Array, BigUint64Array };

function unpacked({ type, bytes }) {
  const text = atob(bytes);
  const data = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) data[at] = text.charCodeAt(at);
  return new ARRAY_TYPES[type](data.buffer);
}

function parsePicture(text) {
  const picture = JSON.parse(text);
  for (const layer of picture.layers) {
    layer.values = unpacked(layer.values);
    layer.places &&= unpacked(layer.places);
    layer.scale = picture.scales[layer.scale];
  }
  return picture;
}

// The index in the tensor of the element that a cell holds.
function indexOfCell({ shape, cells, origin, strides }, layer, cell) {
  const unravelled = (flat, sizes) => sizes.map((size, axis) => Math.floor(flat / sizes.slice(axis + 1).reduce((a, b) => a * b, 1)) % size);
  const place = layer.places?.[cell] ?? unravelled(cell, cells).reduce((sum, at, axis) => sum + at * strides[axis], origin);
  return unravelled(Number(place), shape);
}

// The shortest text that identifies the element in its dtype.
function textOfCell({ values, isBool, digits }, cell) {
  const value = values[cell];
  if (isBool) return value ? "True" : "False";
  if (typeof value === "bigint") return String(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  const rounded = (count) => Number(value.toPrecision(count));
  if (digits) return String(rounded(digits));
  return String(values instanceof Float32Array ? [1, 2, 3, 4, 5, 6, 7, 8, 9].map(rounded).find((short) => Math.fround(short) === value) : value);
}

// From 0 to 1. Halved, since the full span of float64 overflows.
function shareOf(value, { low, high }) {
  return high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
}

// Returns a function from a finite number to its red, green and blue. With contrast, colour follows the cube root.
function colourMap(scale, { isDark, hasContrast }) {
  const stops = scale.is_signed ? DIVERGING[isDark ? "dark" : "light"] : SEQUENTIAL;
  const table = Array.from({ length: 257 }, (_, level) => {
    const at = (level / 256) * (stops.length - 1);
    const below = Math.min(Math.floor(at), stops.length - 2);
    return stops[below].map((part, channel) => part + (stops[below + 1][channel] - part) * (at - below));
  });
  const reach = Math.max(-scale.low, scale.high);
  const range = scale.is_signed ? { low: -reach, high: reach } : scale;
  const spread = !hasContrast ? (share) => share : scale.is_signed ? (share) => (Math.cbrt(2 * share - 1) + 1) / 2 : Math.cbrt;
  return (value) => table[Math.min(Math.max(Math.round(spread(shareOf(value, range)) * 256), 0), 256)];
}

// A sign for a value that is not finite, so that colour is not its only mark.
function drawMark(pen, value, x, y, radius) {
  pen.fillStyle = `rgb(${value === -Infinity ? MASKED : NONFINITE})`;
  pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
  const arm = Math.min(radius * 0.55, 4);
  const strokes = Number.isNaN(value) ? [[1, 1], [1, -1]] : value > 0 ? [[1, 0], [0, 1]] : [[1, 0]];
  pen.beginPath();
  for (const [across, down] of strokes) {
    pen.moveTo(x - across * arm, y - down * arm);
    pen.lineTo(x + across * arm, y + down * arm);
  }
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1.3 }).stroke();
}

// Black in white, which shows on any colour.
function drawOutline(pen, path) {
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 3 }).stroke(path);
  Object.assign(pen, { strokeStyle: "#000", lineWidth: 1.2 }).stroke(path);
}

function drawText(pen, text, x, y, colour, align = "left") {
  Object.assign(pen, { font: FONT, fillStyle: colour, textAlign: align, textBaseline: "middle" }).fillText(text, x, y);
}
