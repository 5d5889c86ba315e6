// Colours for canvases, which cannot follow the style sheet by themselves.

const system = matchMedia("(prefers-color-scheme: dark)");
const HUES = [185, 45, 285, 145, 15, 245, 95, 335];

export const theme = { dark: false, ink: "", faint: "", line: "", card: "", accent: "" };

/** The colour of a label or line, by its number. One that has none is grey. */
export function colour(index, alpha = 1) {
  const [lightness, chroma] = [theme.dark ? 0.78 : 0.52, index < 0 ? 0 : 0.13];
  const hue = index < 0 ? 0 : HUES[index % HUES.length] + 13 * Math.floor(index / HUES.length);
  return `oklch(${lightness} ${chroma} ${hue} / ${alpha})`;
}

export function followTheme(button, changed) {
  const apply = () => {
    theme.dark = localStorage.theme ? localStorage.theme === "dark" : system.matches;
    document.documentElement.dataset.theme = theme.dark ? "dark" : "light";
    for (const name of ["ink", "faint", "line", "card", "accent"]) {
      button.style.color = `var(--${name})`;
      theme[name] = getComputedStyle(button).color;
    }
    button.style.color = "";
    changed();
  };
  button.onclick = () => {
    localStorage.theme = theme.dark ? "light" : "dark";
    apply();
  };
  system.onchange = apply;
  apply();
}
