// "Add another" for a list of groups. Without this script the form offers a few blank rows.

const rowsOf = (list) => list.querySelectorAll(":scope > fieldset");

function offer() {
  for (const button of document.querySelectorAll("[data-add]")) {
    const list = button.parentElement;
    button.hidden = rowsOf(list).length >= Number(list.dataset.max);
  }
}

function addRow(list) {
  const rows = rowsOf(list);
  const last = rows[rows.length - 1];
  const row = last.cloneNode(true);
  for (const error of row.querySelectorAll(".error, .again")) error.remove();
  for (const element of [row, ...row.querySelectorAll("*")]) {
    element.removeAttribute("aria-invalid");
    // A row left blank is dropped.
    element.removeAttribute("required");
    for (const attribute of element.attributes) {
      if (attribute.name === "name") {
        attribute.value = `${list.name}[${rows.length}]${attribute.value.slice(last.name.length)}`;
      } else if (["id", "for", "aria-describedby"].includes(attribute.name)) {
        attribute.value = `${list.id}/${rows.length}${attribute.value.slice(last.id.length)}`;
      }
    }
    if (element.type === "checkbox") element.checked = false;
    else if (element.matches("input, textarea, select")) element.value = "";
  }
  row.querySelector("legend").textContent = list.lastElementChild.dataset.add.replace("#", rows.length + 1);
  last.after(row);
  row.querySelector("input, textarea, select").focus();
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-add]")) return;
  addRow(target.parentElement);
  offer();
});
offer();
