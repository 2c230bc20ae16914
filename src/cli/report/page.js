// Sorts, filters and pages each table, using the packed rows that `html_table.rs` embeds beside it.
"use strict";

/** Decodes `count` numbers of equal width. The digits are the 64 characters from "?" on. */
function unpack(digits, count) {
  const width = digits.length / count;
  return Uint32Array.from({ length: count }, (_, row) => {
    let number = 0;
    for (let at = row * width; at < (row + 1) * width; at++) number = number * 64 + digits.charCodeAt(at) - 63;
    return number;
  });
}

/** Decodes a packed column. `texts` holds its distinct texts, and `codes` holds each row's index into them. */
function readColumn(packed, header, height) {
  const column = { ...packed, header, name: header.textContent.toLowerCase() };
  column.codes = unpack(packed.codes, height);
  column.marginCodes = unpack(packed.marginCodes, height);
  column.lower = packed.texts.map((text) => text.toLowerCase());
  if (packed.numbers) {
    column.numbers = new Float32Array(unpack(packed.numbers, height).map((bits) => bits << 2).buffer);
  } else if (header.classList.contains("number")) {
    const numbers = packed.texts.map(parseFloat);
    column.numbers = Float64Array.from(column.codes, (code) => numbers[code]);
  }
  column.isTruncated = Boolean(packed.numbers);
  return column;
}

/** Returns a number to sort by for each row. It is NaN for an empty cell. */
function sortKeys(column) {
  if (column.numbers) return column.numbers;
  const { compare } = new Intl.Collator("en", { numeric: true });
  const ranks = [];
  const codes = [...column.texts.keys()].sort((a, b) => compare(column.texts[a], column.texts[b]));
  codes.forEach((code, rank) => (ranks[code] = column.texts[code] ? rank : NaN));
  return Float64Array.from(column.codes, (code) => ranks[code]);
}

/** Returns a predicate on rows for one term of the filter, or an error message if the term is invalid. */
function parseTerm(term, columns) {
  const byText = (column, test) => {
    const passes = column.lower.map(test);
    return (row) => passes[column.codes[row]];
  };
  const [, name, operator, wanted] = term.match(/^([^<>=!]+)(<=|>=|!=|=|<|>)(.*)$/) ?? [];
  const column = columns.find((column) => column.name === name);
  if (!column) {
    const tests = columns.map((column) => byText(column, (text) => text.includes(term)));
    return (row) => tests.some((test) => test(row));
  }
  if (operator.match(/^!?=$/)) {
    const isSameNumber = (text) => column.numbers && text && wanted && Number(text) === Number(wanted);
    const equals = (text) => [text, text.replace(" ", "")].includes(wanted) || Boolean(isSameNumber(text));
    return byText(column, (text) => equals(text) === (operator === "="));
  }
  const [, digits, unit] = wanted.match(/^([-+]?[\d.]+(?:e[-+]?\d+)?)(.*)$/) ?? [];
  const isUnit = (known) => [known.toLowerCase(), known.toLowerCase().replace("µ", "u")].includes(unit);
  const bound = digits * column.units[Object.keys(column.units).find(isUnit)];
  if (!column.numbers) return `${name} holds no numbers`;
  if (Number.isNaN(bound)) return `${name} needs a number, in a unit of its own`;
  // Packed numbers lack their last two bits, so the bound is truncated in the same way.
  const [limit] = column.isTruncated
    ? new Float32Array(new Uint32Array(Float32Array.of(bound).buffer).map((bits) => bits & ~3).buffer)
    : [bound];
  return (row) => {
    const number = column.numbers[row];
    return number === limit ? operator.endsWith("=") : operator[0] === "<" ? number < limit : number > limit;
  };
}

function drawCell(column, row) {
  const cell = document.createElement("td");
  const add = (name, className, textContent) =>
    cell.append(Object.assign(document.createElement(name), { className, textContent }));
  const code = column.codes[row];
  cell.className = column.header.className;
  if (column.tones[code]) add("span", `pill ${column.tones[code]}`, column.texts[code]);
  else cell.append(column.texts[code]);
  if (cell.classList.contains("estimate")) add("small", "", column.margins[column.marginCodes[row]]);
  return cell;
}

/** Adds sorting to a table, and filtering and paging if it has a toolbar. */
function setUpTable(card) {
  const { height, page, columns: packed } = JSON.parse(card.querySelector("script").textContent);
  const columns = [...card.querySelectorAll("th")].map((header, index) => readColumn(packed[index], header, height));
  const tools = card.querySelector(".tools");
  const [input, status, previous, next] = tools?.children ?? [];
  const unsorted = Uint32Array.from({ length: height }, (_, row) => row);
  let [order, rows, first, error] = [unsorted, unsorted, 0, undefined];

  function draw() {
    const shown = [...rows.subarray(first, first + page)].map((row) => {
      const line = document.createElement("tr");
      line.append(...columns.map((column) => drawCell(column, row)));
      return line;
    });
    card.querySelector("tbody").replaceChildren(...shown);
    card.querySelector(".scroller").scrollTop = 0;
    if (!tools) return;
    const format = (number) => number.toLocaleString("en");
    const range = rows.length > page ? `${format(first + 1)}–${format(first + shown.length)} of ` : "";
    const found = `${range}${format(rows.length)} ${rows.length === 1 ? "row" : "rows"}`;
    status.textContent = error ?? (rows.length < height ? `${found} (of ${format(height)})` : found);
    previous.hidden = next.hidden = rows.length <= page;
    previous.disabled = first === 0;
    next.disabled = first + page >= rows.length;
  }

  function filter() {
    const text = (input?.value ?? "").toLowerCase().replace(/\s*(<=|>=|!=|=|<|>)\s*/g, "$1");
    const terms = (text.match(/(?:"[^"]*"|\S)+/g) ?? []).map((term) => term.replaceAll('"', ""));
    const tests = terms.map((term) => parseTerm(term, columns));
    error = tests.find((test) => typeof test === "string");
    const valid = tests.filter((test) => typeof test !== "string");
    rows = order.filter((row) => valid.every((test) => test(row)));
    first = 0;
    draw();
  }

  /** Cycles through ascending, descending and the original order. Empty cells always come last. */
  function sort(column) {
    const direction = { null: "ascending", ascending: "descending" }[column.header.getAttribute("aria-sort")];
    columns.forEach(({ header }) => header.removeAttribute("aria-sort"));
    order = unsorted;
    if (direction) {
      column.header.setAttribute("aria-sort", direction);
      const [keys, sign] = [sortKeys(column), direction === "ascending" ? 1 : -1];
      order = unsorted.slice().sort((a, b) => sign * (keys[a] - keys[b]) || isNaN(keys[a]) - isNaN(keys[b]) || a - b);
    }
    filter();
  }

  columns.forEach((column) => column.header.addEventListener("click", () => sort(column)));
  if (!tools) return;
  const movePages = (pages) => () => {
    first += pages * page;
    draw();
  };
  input.addEventListener("input", filter);
  previous.addEventListener("click", movePages(-1));
  next.addEventListener("click", movePages(1));
  tools.hidden = false;
  filter();
}

document.querySelectorAll(".rows").forEach(setUpTable);
