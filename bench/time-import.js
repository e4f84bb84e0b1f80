// Prints how long its arguments take to import. As TypeScript, it would load Node's own wasm first.
const start = performance.now();
for (const module of process.argv.slice(2)) await import(module);
console.log(performance.now() - start);
