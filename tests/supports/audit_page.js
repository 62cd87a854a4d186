// The body of a function that measures how legible a report is, by the formulas of WCAG 2.
const style = (element) => window.getComputedStyle(element);
const numbersOf = (colour) => colour.match(/[\d.]+/g).map(Number);
function luminance(colour) {
  const [red, green, blue] = numbersOf(colour).map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
}
function contrast(colour, element) {
  while (numbersOf(style(element).backgroundColor)[3] === 0) element = element.parentElement;
  const band = element.tagName === "BODY" && document.querySelector(".band"); // The darkest ground of a plot.
  const pair = [colour, band ? style(band).fill : style(element).backgroundColor].map(luminance);
  return Math.max(...pair) / Math.min(...pair);
}

const all = (selector) => [...document.querySelectorAll(selector)];
const texts = all("body :not(script, style, title, noscript, :disabled)").filter((one) =>
  one.getClientRects().length && [...one.childNodes].some((node) => node.nodeType === 3 && node.data.trim()));
const ink = (one) => (one.closest("svg") ? style(one).fill : style(one).color);
const scale = (one) => (one.getScreenCTM ? Math.hypot(one.getScreenCTM().a, one.getScreenCTM().b) : 1);

const table = document.querySelector("#supports .scroll"), number = table.querySelector("a");
const left = number.getBoundingClientRect().left;
table.scrollLeft = 1000;
return {
  texts: texts.length,
  least_text_px: Math.min(...texts.map((one) => parseFloat(style(one).fontSize) * scale(one))),
  least_text_contrast: Math.min(...texts.map((one) => contrast(ink(one), one))),
  least_mark_contrast: Math.min(...all(".plan rect, .dot, .trend, .limit").map((one) => contrast(style(one).stroke, one))),
  page_overflow_px: document.documentElement.scrollWidth - window.innerWidth,
  table_scrolled_px: table.scrollLeft,
  number_shift_px: number.getBoundingClientRect().left - left,
};
