// Pan and zoom of one element within a frame.
class Camera {
  static MARGIN = 16;
  static BUTTONS = 28;
  static READABLE = 0.62;

  x = 0;
  y = 0;
  scale = 1;

  constructor(frame, stage) {
    this.frame = frame;
    this.stage = stage;
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.stage.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
  }

  // About a point of the frame, by default its middle.
  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const ratio = Math.min(Math.max(this.scale * factor, 0.02), 4) / this.scale;
    this.scale *= ratio;
    this.pan((this.x - x) * (ratio - 1), (this.y - y) * (ratio - 1));
  }

  // The whole picture or, if that would be much smaller than `least`, its start: the top, or the left if `isSideways`.
  // A picture is cut across its flow only where it could not be made out otherwise.
  fit(least = 0, isSideways = false) {
    const [width, height] = [this.frame.clientWidth, this.frame.clientHeight - Camera.BUTTONS];
    const { offsetWidth, offsetHeight } = this.stage;
    const scales = [(width - Camera.MARGIN) / offsetWidth, (height - Camera.MARGIN) / offsetHeight];
    const [across, along] = isSideways ? scales.reverse() : scales;
    const whole = Math.min(across, along, 1);
    const isShort = along > 0.7 * least; // Cutting it at the sides would leave most of the frame empty.
    this.scale = isShort && whole > 0.35 * least ? whole : across > 0.65 * least ? Math.min(across, least) : least;
    const [x, y] = [(width - offsetWidth * this.scale) / 2, (height - offsetHeight * this.scale) / 2];
    [this.x, this.y] = isSideways ? [Math.max(x, 0), y] : [x, Math.max(y, 0)];
    this.pan(0, 0);
  }

  // An element's rectangle, relative to the frame.
  locate(element) {
    const { left, top, width, height } = element.getBoundingClientRect();
    const frame = this.frame.getBoundingClientRect();
    return new DOMRect(left - frame.left, top - frame.top, width, height);
  }

  sees({ left, right, top, bottom }) {
    return left >= 0 && top >= 0 && right <= this.frame.clientWidth && bottom <= this.frame.clientHeight;
  }

  // To the middle, or as near to it as leaves no part of the frame empty that the picture could fill.
  bring(element) {
    if (this.sees(this.locate(element))) return;
    if (this.scale < Camera.READABLE) this.zoom(Camera.READABLE / this.scale);
    const { x, y, width, height } = this.locate(element);
    const filling = (start, spare) => (spare > 0 ? spare / 2 : Math.min(Math.max(start, spare), 0));
    const [frame, stage] = [this.frame, this.locate(this.stage)];
    this.x = filling(this.x + (frame.clientWidth - width) / 2 - x, frame.clientWidth - stage.width);
    this.y = filling(this.y + (frame.clientHeight - height) / 2 - y, frame.clientHeight - Camera.BUTTONS - stage.height);
    this.pan(0, 0);
  }
}
