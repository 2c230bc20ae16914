// Sorts, filters and pages each table, from the packed rows that `rows.rs` puts beside it.
"use strict";

/** Reads numbers of equal width, in base 64 from "?". */
function unpack(digits, count) {
  const width = digits.length / count;
  return Uint32Array.from({ length: count }, (_, row) => {
    let number = 0;
    for (let at = row * width; at < (row + 1) * width; at++) number = number * 64 + digits.charCodeAt(at) - 63;
    return number;
  });
}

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
  column.isMeasured = Boolean(packed.numbers);
  return column;
}

/** For each row a number to sort by, which is NaN for an empty cell. */
function sortKeys(column) {
  if (column.numbers) return column.numbers;
  const { compare } = new Intl.Collator("en", { numeric: true });
  const ranks = [];
  const codes = [...column.texts.keys()].sort((a, b) => compare(column.texts[a], column.texts[b]));
  codes.forEach((code, rank) => (ranks[code] = column.texts[code] ? rank : NaN));
  return Float64Array.from(column.codes, (code) => ranks[code]);
}

/** A test of rows for one term of the filter, or a string that says what is wrong with the term. */
function testFor(term, columns) {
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
  const spelled = (known) => [known.toLowerCase(), known.toLowerCase().replace("µ", "u")].includes(unit);
  const bound = digits * column.units[Object.keys(column.units).find(spelled)];
  if (!column.numbers) return `${name} holds no numbers`;
  if (Number.isNaN(bound)) return `${name} needs a number, in a unit of its own`;
  // A measured figure has lost its last bits, and the bound must lose the same.
  const [limit] = column.isMeasured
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

function enliven(card) {
  const { height, page, columns: packed } = JSON.parse(card.querySelector("script").textContent);
  const columns = [...card.querySelectorAll("th")].map((header, place) => readColumn(packed[place], header, height));
  const tools = card.querySelector(".tools");
  const [input, status, earlier, later] = tools?.children ?? [];
  const unsorted = Uint32Array.from({ length: height }, (_, row) => row);
  let [order, rows, first, complaint] = [unsorted, unsorted, 0, undefined];

  function draw() {
    const shown = [...rows.subarray(first, first + page)].map((row) => {
      const line = document.createElement("tr");
      line.append(...columns.map((column) => drawCell(column, row)));
      return line;
    });
    card.querySelector("tbody").replaceChildren(...shown);
    card.querySelector(".scroller").scrollTop = 0;
    if (!tools) return;
    const spell = (number) => number.toLocaleString("en");
    const stretch = rows.length > page ? `${spell(first + 1)}–${spell(first + shown.length)} of ` : "";
    const found = `${stretch}${spell(rows.length)} ${rows.length === 1 ? "row" : "rows"}`;
    status.textContent = complaint ?? (rows.length < height ? `${found} (of ${spell(height)})` : found);
    earlier.hidden = later.hidden = rows.length <= page;
    earlier.disabled = first === 0;
    later.disabled = first + page >= rows.length;
  }

  function filter() {
    const text = (input?.value ?? "").toLowerCase().replace(/\s*(<=|>=|!=|=|<|>)\s*/g, "$1");
    const terms = (text.match(/(?:"[^"]*"|\S)+/g) ?? []).map((term) => term.replaceAll('"', ""));
    const tests = terms.map((term) => testFor(term, columns));
    complaint = tests.find((test) => typeof test === "string");
    const usable = tests.filter((test) => typeof test !== "string");
    rows = order.filter((row) => usable.every((test) => test(row)));
    first = 0;
    draw();
  }

  /** Ascending, then descending, then as at first. Empty cells stay last. */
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
  const turn = (pages) => () => {
    first += pages * page;
    draw();
  };
  input.addEventListener("input", filter);
  earlier.addEventListener("click", turn(-1));
  later.addEventListener("click", turn(1));
  tools.hidden = false;
  filter();
}

document.querySelectorAll(".rows").forEach(enliven);
