// Heat maps, small multiples and RGB images. A spot is {frame, row, column}, in cells.

const FRAME_GAP = 4;
const TITLE_HEIGHT = 14;
const MARK_RADIUS = 3.5;
const MOST_ENLARGED_MARKS = 60;

function heatMap(picture, width, tallest, theme) {
  const { kind, layers, starts, lengths, steps, axes } = picture;
  const [planes, rows, columns] = picture.cells;
  const perPlane = rows * columns;
  const frames = layers.flatMap((layer) =>
    Array.from({ length: kind === "tiles" ? planes : 1 }, (_, plane) => ({
      layer,
      plane,
      marked: [],
      planes: kind === "rgb" ? [0, 1, 2] : [plane],
      title: kind !== "tiles" ? layer.label : layers.length > 1 ? `${layer.label} ${starts[0] + plane}` : String(starts[0] + plane),
    })),
  );

  // Cells are square unless the slice is long and thin, and never smaller than a pixel.
  const hasTicks = frames.length === 1;
  const lastOn = (side) => String(starts.at(side) + lengths.at(side) - 1);
  const margin = hasTicks ? Math.max(Math.min(lastOn(-2).length * 6.5 + 5, width - columns), 0) : 0;
  const title = frames[0].title ? TITLE_HEIGHT : 0;
  const aspect = Math.min(Math.max(lengths.at(-1) / lengths.at(-2), 1 / 3), 3);
  const widthAt = (count) => (width - margin + FRAME_GAP) / count - FRAME_GAP;
  const heightAt = (count) => Math.min(widthAt(count) / aspect, (tallest - hasTicks * TITLE_HEIGHT) / Math.ceil(frames.length / count) - title - FRAME_GAP);
  // Python arranged the frames for the narrowest panel. In a wider one, tiles may be larger in longer rows.
  const longer = layers.length > 1 ? [] : frames.map((_, at) => at + 1).filter((count) => count > picture.across && widthAt(count) >= columns);
  const across = longer.reduce((best, count) => (heightAt(count) > heightAt(best) ? count : best), picture.across);
  const [down, widest] = [Math.ceil(frames.length / across), widthAt(across)];
  const frameHeight = Math.max(Math.floor(Math.min(heightAt(across), rows * 36)), rows);
  const frameWidth = Math.max(Math.floor(aspect === 3 ? widest : Math.min(frameHeight * aspect, widest)), columns);
  const [cellWidth, cellHeight] = [frameWidth / columns, frameHeight / rows];
  const left = Math.max(Math.floor((width - across * (frameWidth + FRAME_GAP) + FRAME_GAP) / 2), margin);
  frames.forEach((frame, at) => {
    frame.x = left + (at % across) * (frameWidth + FRAME_GAP);
    frame.y = Math.floor(at / across) * (frameHeight + title + FRAME_GAP) + title + 2;
  });
  const centreOf = (frame, row, column) => [frame.x + (column + 0.5) * cellWidth, frame.y + (row + 0.5) * cellHeight];

  function paint(pen, frame) {
    const { values, scale, peak } = frame.layer;
    const [image, colourOf, odd] = [new ImageData(columns, rows), colourMap(scale, theme), []];
    for (let cell = 0; cell < perPlane; cell++) {
      const parts = frame.planes.map((plane) => Number(values[plane * perPlane + cell]));
      const value = parts.find(Number.isNaN) ?? parts.find((part) => !Number.isFinite(part)) ?? parts[0];
      let colour = value === -Infinity ? MASKED : NONFINITE;
      if (!Number.isFinite(value)) odd.push([cell, value]);
      else colour = kind === "rgb" ? parts.map((part) => shareOf(part, scale) * 255) : colourOf(value);
      image.data.set(colour, cell * 4);
      image.data[cell * 4 + 3] = 255;
    }
    const cells = new OffscreenCanvas(columns, rows);
    cells.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(cells, frame.x, frame.y, frameWidth, frameHeight);
    Object.assign(pen, { strokeStyle: theme.line, lineWidth: 1 }).strokeRect(frame.x - 0.5, frame.y - 0.5, frameWidth + 1, frameHeight + 1);
    const place = (cell) => centreOf(frame, Math.floor(cell / columns), cell % columns);
    const radius = Math.min(cellWidth, cellHeight) / 2;
    // Where there are many small ones, only some of each kind get a sign, or the signs would cover the picture.
    for (const sort of [-Infinity, Infinity, NaN]) {
      const found = odd.filter(([, value]) => Object.is(value, sort));
      const every = radius >= MARK_RADIUS || found.length <= MOST_ENLARGED_MARKS / frames.length ? 1 : Math.ceil(found.length / 3);
      for (let at = every >> 1; at < found.length; at += every) {
        drawMark(pen, sort, ...place(found[at][0]), Math.max(radius, MARK_RADIUS));
        if (radius < MARK_RADIUS) frame.marked.push(found[at][0]);
      }
    }
    if (peak !== null && frame.planes.includes(Math.floor(peak / perPlane))) {
      const ring = new Path2D();
      ring.arc(...place(peak % perPlane), Math.max(radius + 3, 6), 0, 2 * Math.PI);
      drawOutline(pen, ring);
      if (radius < MARK_RADIUS) frame.marked.push(peak % perPlane);
    }
    drawText(pen, frame.title, frame.x, frame.y - TITLE_HEIGHT / 2, theme.muted);
  }

  return {
    height: down * (frameHeight + title + FRAME_GAP) + hasTicks * (TITLE_HEIGHT - 2),
    draw(pen) {
      frames.forEach((frame) => paint(pen, frame));
      if (!hasTicks) return;
      const [{ x, y }] = frames;
      drawText(pen, starts.at(-2), x - 4, y + 5, theme.muted, "right");
      drawText(pen, lastOn(-2), x - 4, y + frameHeight - 5, theme.muted, "right");
      drawText(pen, starts.at(-1), x, y + frameHeight + 8, theme.muted);
      drawText(pen, lastOn(-1), x + frameWidth, y + frameHeight + 8, theme.muted, "right");
    },
    // A mark that is larger than its cell stands for that cell, which is too small to point at.
    spotAt(x, y) {
      const frame = frames.find((each) => x >= each.x && x < each.x + frameWidth && y >= each.y && y < each.y + frameHeight);
      if (!frame) return undefined;
      const under = { frame, row: Math.floor((y - frame.y) / cellHeight), column: Math.floor((x - frame.x) / cellWidth) };
      const distance = ({ row, column }) => Math.hypot(...centreOf(frame, row, column).map((at, side) => at - [x, y][side]));
      const marked = frame.marked.map((cell) => ({ frame, row: Math.floor(cell / columns), column: cell % columns }));
      return marked.filter((spot) => distance(spot) <= MARK_RADIUS + 1).sort((a, b) => distance(a) - distance(b))[0] ?? under;
    },
    spotOf(index) {
      const [row, column] = [-2, -1].map((side) => Math.floor((index[axes.at(side)] - starts.at(side)) / steps.at(side)));
      const frame = frames[kind === "tiles" ? index[axes[0]] - starts[0] : 0];
      return frame && row >= 0 && row < rows && column >= 0 && column < columns ? { frame, row, column } : undefined;
    },
    // Past a frame's edge lies the next frame.
    moved({ frame, row, column }, right, below) {
      [row, column] = [row + below, column + right];
      const next = frames[frames.indexOf(frame) + Math.floor(column / columns) + Math.floor(row / rows) * across];
      const within = (at, count) => (next ? ((at % count) + count) % count : Math.min(Math.max(at, 0), count - 1));
      return { frame: next ?? frame, row: within(row, rows), column: within(column, columns) };
    },
    first: { frame: frames[0], row: 0, column: 0 },
    centre: ({ frame, row, column }) => centreOf(frame, row, column),
    // The spot's own element comes first.
    elements: ({ frame, row, column }) =>
      [frame.layer, ...(kind === "rgb" ? [] : layers.filter((layer) => layer !== frame.layer))].flatMap((layer) =>
        frame.planes.map((plane) => ({ layer, cell: plane * perPlane + row * columns + column })),
      ),
    outline(pen, { frame, row, column }, isCursor) {
      for (const each of frames.filter(({ plane }) => plane === frame.plane)) {
        if (isCursor && kind === "tiles") {
          Object.assign(pen, { strokeStyle: theme.accent, lineWidth: 2 }).strokeRect(each.x - 1, each.y - 1, frameWidth + 2, frameHeight + 2);
          continue;
        }
        const [[x, y], box] = [centreOf(each, row, column), new Path2D()];
        const [wide, high] = [Math.max(cellWidth, 9), Math.max(cellHeight, 9)];
        box.rect(x - wide / 2, y - high / 2, wide, high);
        drawOutline(pen, box);
      }
    },
  };
}
