export interface Panel {
  title: string;
  bars: Array<{ name: string; ms: number }>;
}

const [WIDTH, LABELS, ROW, LONGEST] = [680, 170, 24, 420];

/** Horizontal bars, one panel for each size, each on its own scale. The first bar is ours. */
export function chart(heading: string, panels: Panel[]) {
  let y = 30;
  const parts = [`<text x="20" y="${y}" font-size="15" font-weight="600">${heading}</text>`];
  for (const { title, bars } of panels) {
    y += ROW * 1.5;
    parts.push(`<text x="20" y="${y}" font-weight="600">${title}</text>`);
    const scale = LONGEST / Math.max(...bars.map(({ ms }) => ms));
    for (const [index, { name, ms }] of bars.entries()) {
      y += ROW;
      const width = Math.round(ms * scale);
      parts.push(
        `<text x="${LABELS - 10}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect x="${LABELS}" y="${y - 13}" width="${width}" height="17" rx="2" fill="${index === 0 ? "#2563eb" : "#aab2c0"}"/>`,
        `<text x="${LABELS + width + 8}" y="${y}">${Math.round(ms)} ms</text>`,
      );
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + ROW}" font-family="system-ui, sans-serif" font-size="13" fill="#1b2130">
<title>${heading}</title>
<rect width="100%" height="100%" fill="#fff"/>
${parts.join("\n")}
</svg>
`;
}
