import { execFileSync } from "node:child_process";
import { cpus, loadavg, machine, totalmem, type } from "node:os";

/** What the figures were measured on. */
export function describeMachine(): Record<string, string | number> {
  const version = (program: string): string => {
    const text = execFileSync(program, ["--version"], { encoding: "utf8" });
    return /\d+[.-][\d.-]+/.exec(text)?.[0] ?? text;
  };
  const programs = ["node", "workerd", "java", "redis-server", "postgres"];
  return {
    date: new Date().toISOString(),
    system: `${type()} ${machine()}`,
    processor: cpus()[0]?.model ?? "unknown",
    cores: cpus().length,
    memoryGb: Math.round(totalmem() / 2 ** 30),
    loadAtStart: loadavg()[0] ?? 0,
    ...Object.fromEntries(programs.map((program) => [program, version(program)])),
  };
}
