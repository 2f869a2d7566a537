// This runs in the browser. The page gets `draw` as text, so it can use nothing around it.
import type { ChartConfiguration, Chart as ChartJs } from 'chart.js';
import type { Point, Series } from './series.js';

declare const Chart: typeof ChartJs;
declare const document: {
  querySelector(selector: string): { value: 'in_place' | 'out_of_place'; onchange(): void };
};

export function sizeText(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), 3);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function draw(series: readonly Series[], size: typeof sizeText): void {
  const colours = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#555555'];
  const choice = document.querySelector('select');
  const datasets = (measure: keyof Point) =>
    series.map((each, index) => ({
      label: each.label,
      data: each[choice.value].map((point) => ({ x: point.bytes, y: point[measure] })),
      borderColor: colours[index % colours.length],
      backgroundColor: colours[index % colours.length],
      borderDash: index < colours.length ? [] : [2 * Math.floor(index / colours.length), 3],
      showLine: true,
    }));
  const chartOf = (measure: keyof Point, unit: string): ChartConfiguration<'scatter'> => ({
    type: 'scatter',
    data: { datasets: datasets(measure) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { intersect: false },
      scales: {
        x: {
          type: 'logarithmic',
          title: { display: true, text: 'Size' },
          ticks: { callback: (value) => size(Number(value)) },
          afterBuildTicks(axis) {
            const powers = Array.from({ length: 48 }, (_, power) => ({ value: 2 ** power }));
            axis.ticks = powers.filter(({ value }) => value >= axis.min && value <= axis.max);
          },
        },
        y: { type: measure === 'bandwidth' ? 'linear' : 'logarithmic', title: { display: true, text: unit } },
      },
      plugins: {
        legend: { position: 'bottom' },
        tooltip: {
          callbacks: {
            label: ({ dataset, parsed }) =>
              `${dataset.label}, ${size(parsed.x as number)}: ${parsed.y?.toPrecision(3)} ${unit}`,
          },
        },
      },
    },
  });

  const measures = [
    ['microseconds', 'µs'],
    ['bandwidth', 'GB/s'],
  ] as const;
  const charts = measures.map(([measure, unit]) => new Chart(measure, chartOf(measure, unit)));
  choice.onchange = () => {
    for (const [index, chart] of charts.entries()) {
      for (const [line, { data }] of datasets(measures[index][0]).entries()) chart.data.datasets[line].data = data;
      chart.update();
    }
  };
}
