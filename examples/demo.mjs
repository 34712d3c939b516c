// Ortet's main job, from Node: load data once, fork it for every candidate analysis, and keep the
// winner. The candidates stand for what a model would write, so one is wrong and one never ends.
import { Sandbox } from 'ortet';

const LOAD = `
import csv, json
from collections import Counter

with open("orders.csv", newline="") as file:
    orders = list(csv.DictReader(file))
by_day = Counter()
for order in orders:
    by_day[int(order["day"])] += int(order["quantity"]) * tools.price(product=order["product"])
revenue = [by_day[day] for day in sorted(by_day)]

def submit(method, forecast):
    days = range(len(revenue) - 84, len(revenue))
    error = sum(abs(forecast(revenue[:day]) / revenue[day] - 1) for day in days) / len(days)
    with open("forecast.json", "w") as file:
        json.dump({"method": method, "error": error, "next": forecast(revenue)}, file)
    return error

len(orders)`;

const REPORT = `
const { method, next } = JSON.parse(require('fs').readFileSync('forecast.json', 'utf8'));
const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });
\`Tomorrow: \${dollars.format(next)}, by "\${method}"\``;

const PRICES = { seedling: 4.5, sapling: 19, compost: 7.25 };

function makeOrders() {
  const lines = ['day,product,quantity'];
  for (let day = 0; day < 364; day++) {
    for (let n = [8, 8, 9, 9, 12, 16, 13][day % 7] + Math.floor(day / 90); n > 0; n--) {
      lines.push(`${day},${Object.keys(PRICES)[(n + day) % 3]},${1 + (lines.length % 5)}`);
    }
  }
  return `${lines.join('\n')}\n`;
}

const forecasts = {
  "last order's total": "float(orders[-1]['total'])",
  'next record day': "next(x for x in __import__('itertools').cycle(past) if x > max(past))",
};
for (let n = 1; n <= 20; n++) {
  forecasts[`mean of ${n} days`] = `sum(past[-${n}:]) / ${n}`;
  forecasts[`same weekday, ${n} weeks`] = `sum(past[-${7 * n}::7]) / ${n}`;
}

console.log('1. Load a CSV into a Python sandbox, which asks a tool for the prices');
const box = new Sandbox({
  files: { 'orders.csv': makeOrders() },
  tools: { price: async ({ product }) => PRICES[product] },
});
console.log(`   ${(await box.python(LOAD)).check().value} orders`);
const base = box.snapshot();
box.close();

console.log(`2. Fork it for each of ${Object.keys(forecasts).length} candidates, all at once`);
const attempts = await Promise.all(
  Object.entries(forecasts).map(async ([name, forecast]) => {
    const branch = base.fork({ limits: { cpu: 1 } });
    const code = `submit(name, lambda past: ${forecast})`;
    return { name, branch, result: await branch.python(code, { inputs: { name } }) };
  }),
);
for (const { name, result } of attempts) {
  if (result.error) console.log(`   "${name}" failed (${result.error.kind})`);
}

const ranking = attempts.filter(({ result }) => result.ok);
ranking.sort((one, other) => one.result.value - other.result.value);
console.log(`3. Keep the best of the ${ranking.length} that ran`);
for (const { name, result } of ranking.slice(0, 3)) {
  console.log(`   ${(100 * result.value).toFixed(2)}% error  ${name}`);
}

console.log("4. Hand the winner's file to JavaScript");
console.log(`   ${(await ranking[0].branch.js(REPORT)).check().value}`);
for (const { branch } of attempts) branch.close();
