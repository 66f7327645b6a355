// Shows a table that the server rendered and escaped, and reports clicks and ticks by row id.
export default function ({ data, parentElement, setStateValue, setTriggerValue }) {
  const root =
    parentElement.querySelector(".cw-rows") ??
    parentElement.appendChild(Object.assign(document.createElement("div"), { className: "cw-rows" }));
  const boxes = () => [...root.querySelectorAll("tbody input")];
  const ticked = () => boxes().filter((box) => box.checked).map((box) => box.value);

  if (root.shown !== data) {
    const before = ticked();
    root.innerHTML = root.shown = data;
    boxes().forEach((box) => (box.checked = before.includes(box.value)));
  }
  root.onchange = ({ target }) => {
    if (target.closest("thead")) boxes().forEach((box) => (box.checked = target.checked));
    setStateValue("picked", ticked());
  };
  const open = ({ target }) => {
    const row = target.closest("tr[data-id]");
    if (row && !target.closest(".cw-pick")) setTriggerValue("opened", row.dataset.id);
  };
  // A drag that selects an identifier, to copy it, is no click.
  root.onclick = (event) => {
    const selection = getSelection();
    if (selection.isCollapsed || !root.contains(selection.anchorNode)) open(event);
  };
  root.onkeydown = (event) => {
    if (event.key === "Enter") open(event);
  };
}
