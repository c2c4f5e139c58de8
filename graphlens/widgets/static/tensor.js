// The panel that shows a tensor's value.

function renderValue(view) {
  return renderPanel(view);
}
