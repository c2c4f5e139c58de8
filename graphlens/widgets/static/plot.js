// Lines and ranges. Each point has three cells: its least element, its greatest, and one that may not be finite.
// A spot is {frame, point, part}, where the part is one of those three.

const PLOT_HEIGHT = 150;
const PLOT_GAP = 10;

function plot(picture, width, tallest, theme) {
  const { kind, layers, starts, lengths, steps, axes } = picture;
  const points = picture.cells[1];
  const left = Math.min(Math.max(...layers.flatMap(({ scale }) => scale.ends.map((text) => text.length))) * 6.2 + 6, width / 2);
  const height = Math.min(PLOT_HEIGHT, (tallest - 14) / layers.length - PLOT_GAP);
  const pitch = (width - left - 2) / points;
  const frames = layers.map((layer, at) => ({ layer, y: at * (height + PLOT_GAP) + 6 }));
  const valueOf = ({ layer }, point, part) => Number(layer.values[part * points + point]);
  const xOf = (point) => left + (point + 0.5) * pitch;
  const yOf = ({ layer, y }, value) => y + (Number.isFinite(value) ? 1 - shareOf(value, layer.scale) : value < 0 ? 1 : 0) * height;
  const centre = ({ frame, point, part }) => [xOf(point), yOf(frame, valueOf(frame, point, part))];
  const isOdd = (frame, point) => !Number.isFinite(valueOf(frame, point, 2));

  function paint(pen, frame) {
    const { scale, label, places } = frame.layer;
    Object.assign(pen, { strokeStyle: theme.line, lineWidth: 1 }).strokeRect(left, frame.y, width - left - 1, height);
    if (scale.low < 0 && scale.high > 0) pen.strokeRect(left, Math.round(yOf(frame, 0)), width - left - 1, 0.01);
    drawText(pen, scale.ends[1], left - 4, frame.y + 2, theme.muted, "right");
    drawText(pen, scale.ends[0], left - 4, frame.y + height - 2, theme.muted, "right");
    drawText(pen, label === "magnitude" ? "|z|" : label, left - 4, frame.y + height / 2, theme.text, "right");
    const line = new Path2D();
    let isJoined = false;
    pen.fillStyle = theme.accent;
    for (let point = 0; point < points; point++) {
      const parts = places[point] < places[points + point] ? [0, 1] : [1, 0];
      const [x, values] = [xOf(point), parts.map((part) => valueOf(frame, point, part))];
      const ys = values.filter(Number.isFinite).map((value) => yOf(frame, value));
      const thickness = kind === "ranges" ? Math.max(Math.min(pitch * 0.7, 14), 1) : pitch > 6 ? 3.5 : 1;
      if (ys.length) pen.fillRect(x - thickness / 2, Math.min(...ys) - (pitch > 6 ? 1.75 : 0.5), thickness, Math.abs(ys[0] - ys.at(-1)) + (pitch > 6 ? 3.5 : 1));
      if (kind === "line") ys.forEach((y) => (isJoined ? line.lineTo(x, y) : line.moveTo(x, y), (isJoined = true)));
      isJoined &&= ys.length > 0;
    }
    Object.assign(pen, { strokeStyle: theme.accent, lineWidth: points > 150 ? 0.8 : 1.3, lineJoin: "round" }).stroke(line);
    let [lastX, last] = [-Infinity, 0];
    for (let point = 0; point < points; point++) {
      const value = valueOf(frame, point, 2);
      if (Number.isFinite(value) || (xOf(point) - lastX < 8 && Object.is(value, last))) continue;
      [lastX, last] = [xOf(point), value];
      drawMark(pen, value, lastX, yOf(frame, value), 4.5);
    }
  }

  const spotIn = (frame, point) => ({ frame, point, part: isOdd(frame, point) ? 2 : 1 });
  return {
    height: frames.length * (height + PLOT_GAP) + 12,
    draw(pen) {
      frames.forEach((frame) => paint(pen, frame));
      const y = frames.at(-1).y + height + 10;
      drawText(pen, starts[0], left, y, theme.muted);
      drawText(pen, starts[0] + lengths[0] - 1, width - 1, y, theme.muted, "right");
    },
    // The nearest element, so that a spike of one pixel is easy to point at.
    spotAt(x, y) {
      const frame = frames.find((each) => y < each.y + height + PLOT_GAP / 2);
      if (!frame || x < left) return undefined;
      const [under, reach] = [Math.min(Math.floor((x - left) / pitch), points - 1), Math.floor(4 / pitch)];
      const spots = [];
      for (let point = Math.max(under - reach, 0); point <= Math.min(under + reach, points - 1); point++) {
        for (const part of isOdd(frame, point) ? [2, 0, 1] : [0, 1]) spots.push({ frame, point, part });
      }
      const distance = (spot) => Math.hypot(centre(spot)[0] - x, centre(spot)[1] - y);
      return spots.reduce((best, spot) => (distance(spot) < distance(best) ? spot : best));
    },
    spotOf(index) {
      const point = Math.floor((index[axes[0]] - starts[0]) / steps[0]);
      return point >= 0 && point < points ? spotIn(frames[0], point) : undefined;
    },
    moved(spot, right, below) {
      if (below) return { ...spot, part: below > 0 ? 0 : 1 };
      return spotIn(spot.frame, Math.min(Math.max(spot.point + right, 0), points - 1));
    },
    first: spotIn(frames[0], 0),
    centre,
    elements: ({ frame, point, part }) =>
      [frame.layer, ...layers.filter((layer) => layer !== frame.layer)].map((layer) => ({ layer, cell: part * points + point })),
    outline(pen, spot, isCursor) {
      if (isCursor) {
        pen.fillStyle = theme.muted;
        for (let y = 6; y < frames.at(-1).y + height; y += 5) pen.fillRect(xOf(spot.point) - 0.5, y, 1, 2);
      } else {
        const ring = new Path2D();
        ring.arc(...centre(spot), 4, 0, 2 * Math.PI);
        drawOutline(pen, ring);
      }
    },
  };
}
