// `fencepost run` and its command's processes. None of this depends on the kind of store.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";

import { TcpProxy, until } from "../support/index.ts";
import { BROOD, expectExit, isAlive, machine, redis, SURVIVORS } from "./commands.js";

const IDLE = "echo ready; for i in $(seq 120); do sleep 1 & wait $!; done";
const keeperOf = ({ pid }) => Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));

describe("fencepost run", { concurrency: 6 }, () => {
  test("passes on arguments, input, output, open files and the exit code", async (t) => {
    const { fencepost, start, run, name, read } = machine(t);
    const cat = run("cat; echo oops >&2; exit 3");
    cat.stdin.end("typed\n");
    assert.equal(await expectExit(3, cat, /^oops\n$/), "typed\n");
    const printf = fencepost(["run", name, "--", "printf", "[%s]", "a b", "", "--wait", "$é"]);
    assert.equal(await expectExit(0, printf), "[a b][][--wait][$é]");
    const files = start("sh", [
      "-c",
      `fencepost run ${name} -- sh -c 'ls /proc/$$/fd >&7' 7>files`,
    ]);
    await expectExit(0, files);
    const plain = start("sh", ["-c", `sh -c 'ls /proc/$$/fd >&7' 7>plain`]);
    await expectExit(0, plain);
    assert.equal(read("files"), read("plain"));
    await expectExit(137, run("kill -9 $$"));
    await expectExit(127, fencepost(["run", name, "--", "no-such"]), /cannot run "no-such"/);
    await expectExit(126, fencepost(["run", name, "--", "/"]), /Permission denied/);
    await expectExit(0, run("true", "--no-wait"));
  });

  test("passes on signals, and holds the lock until the command has ended", async (t) => {
    const { run } = machine(t);
    const signals = ["HUP", "INT", "QUIT", "USR1", "USR2", "TERM"];
    const holder = run(`${signals.map((it) => `trap 'echo ${it}' ${it};`).join("")}
      echo ready; for i in $(seq 1200); do sleep 0.1 & wait $!; done`);
    await holder.printed("ready");
    for (const signal of signals) {
      holder.kill(`SIG${signal}`);
      await holder.printed(signal);
    }
    await expectExit(75, run("true", "--no-wait"), /is busy/);
    await expectExit(75, run("true", "--wait", "100ms"), /is busy/);
    holder.kill("SIGKILL");
    assert.equal((await holder.ended).stdout.split("\n").slice(1, 7).join(), signals.join());
  });

  test("after SIGTERM nothing is left, and the lock is free at once", async (t) => {
    const { run, brood } = machine(t);
    const holder = run(BROOD.replace("echo TERM >signals", "exit 5"), "--lease", "1h");
    await brood();
    holder.kill("SIGTERM");
    assert.equal(await expectExit(0, run(SURVIVORS)), "");
    await expectExit(5, holder);
  });

  test("a waiter that is ended leaves the queue", async (t) => {
    const { run, waiting, status, read } = machine(t);
    await run(IDLE).printed("ready");
    const waiter = run("echo ran >out");
    await waiting(1);
    waiter.kill("SIGTERM");
    await expectExit(143, waiter);
    assert.deepEqual([(await status()).waiting, read("out")], [0, ""]);
  });

  test("under nohup, the command ignores a hang-up too", async (t) => {
    const { start, name } = machine(t);
    const script = "kill -HUP $$; echo alive";
    const ignoring = start("nohup", ["fencepost", "run", name, "--", "sh", "-c", script]);
    assert.equal(await expectExit(0, ignoring), "alive\n");
  });

  const deaths = {
    "it is killed": (holder) => holder.kill("SIGKILL"),
    "its process group is killed": (holder) => process.kill(-holder.pid, "SIGKILL"),
    "it is frozen": (holder) => holder.kill("SIGSTOP"),
    "its keeper is killed": (holder) => process.kill(keeperOf(holder), "SIGKILL"),
    "it is cut off from the store": (_, proxy) => ((proxy.isRefusing = true), proxy.cut()),
  };
  for (const [death, strike] of Object.entries(deaths)) {
    test(`when ${death}, all that it started has gone before the next holder starts`, async (t) => {
      const { run, brood, waiting, read } = machine(t);
      const proxy = await TcpProxy.start(redis.server.url);
      t.after(() => proxy.stop());
      const holder = run(BROOD, "--lease", "6s", "--store", proxy.url);
      await brood();
      const next = run(SURVIVORS);
      await waiting(1);
      strike(holder, proxy);
      assert.equal(await expectExit(0, next), "");
      assert.equal(read("signals"), "TERM\n");
      holder.kill("SIGCONT");
      const { code, stderr } = await holder.ended;
      // The shell may first say that its child was terminated.
      if (code !== "SIGKILL") assert.match(`${code} ${stderr}`, /^70 .*the command was stopped/s);
    });
  }

  test("a command outlasts its lease, and ends what it leaves behind, except a daemon", async (t) => {
    const { run, read } = machine(t);
    const script = `sleep 120 & echo $! >child
      setsid sleep 120 >/dev/null 2>&1 & echo $! >daemon
      sleep 4`;
    await expectExit(0, run(script, "--lease", "3s"), /left running \(processes: 1\)/);
    assert.deepEqual(
      [isAlive(Number(read("child"))), isAlive(Number(read("daemon")))],
      [false, true],
    );
    process.kill(Number(read("daemon")));
  });

  test("--once repeats a job that failed, and tells one that runs from one that is done", async (t) => {
    const { run, read } = machine(t);
    await expectExit(4, run("exit 4", "--once", "1h"));
    const runner = run("echo ready; cat", "--once", "1h");
    await runner.printed("ready");
    await expectExit(75, run("echo ran >out", "--once", "1h", "--no-wait"));
    runner.stdin.end();
    await expectExit(0, runner);
    await expectExit(0, run("echo ran >out", "--once", "1h", "--no-wait"), /^$/);
    assert.equal(read("out"), "");
  });

  describe("at a terminal", () => {
    /** `script` gives the line a terminal, and types what it is sent. */
    function atTerminal(t, line) {
      const { start, name, ...rest } = machine(t);
      const args = ["-qec", line.replaceAll("RUN", `fencepost run ${name} --`), "/dev/null"];
      return { terminal: start("script", args, { SHELL: "/bin/bash" }), ...rest };
    }

    test("the command reads the keyboard, and so does the rest of its pipeline", async (t) => {
      const { terminal } = atTerminal(
        t,
        `RUN sh -c 'test -t 0 && read a && echo $a && until [ -e seen ]; do sleep 0.1; done' |
          { read a; read b </dev/tty; touch seen; echo "got $a $b"; }`,
      );
      terminal.stdin.write("one\ntwo\n");
      assert.match(await expectExit(0, terminal), /got one two/);
    });

    test("Ctrl-C arrives once, and a signal that is sent arrives too", async (t) => {
      const count = `let n = 0; setTimeout(() => {}, 60000); console.log("ready");
        process.on("SIGINT", () => console.log("INT", ++n));
        process.on("SIGUSR2", () => (console.log("in all", n), process.exit()));`;
      const { terminal, status } = atTerminal(t, `exec RUN ${process.execPath} -e '${count}'`);
      await terminal.printed("ready");
      const holder = Number((await status()).holders[0].label.match(/pid (\d+)/)[1]);
      terminal.stdin.write("\x03");
      await terminal.printed("INT");
      await status();
      process.kill(holder, "SIGINT");
      await status();
      process.kill(holder, "SIGUSR2");
      assert.match(await expectExit(0, terminal), /in all \S*2/);
    });

    test("Ctrl-C stops the script that called it, and frees the lock", async (t) => {
      const { terminal, status } = atTerminal(t, `RUN sh -c 'echo ready; exec sleep 120'; echo on`);
      await terminal.printed("ready");
      terminal.stdin.write("\x03");
      assert.doesNotMatch(await expectExit(130, terminal), /on/);
      assert.deepEqual((await status()).holders, []);
    });

    test("Ctrl-Z suspends the command, and fg resumes it", async (t) => {
      const { terminal, read } = atTerminal(
        t,
        `set -m; RUN sh -c 'echo $$ >id; echo ready; read a; echo "got $a"'; read; fg`,
      );
      await terminal.printed("ready");
      terminal.stdin.write("\x1a");
      const state = () => readFileSync(`/proc/${Number(read("id"))}/stat`, "utf8");
      await until("it to stop", () => state().includes(") T "));
      terminal.stdin.write("\nresumed\n");
      assert.match(await expectExit(0, terminal), /got resumed/);
    });
  });
});
